/* lull.stats. */
#include "bindings/core/blocking_calls.h"
#include "bindings/core/object.h"
#include "bindings/core/workers/workers.h"
#include "bindings/modules.h"
#include "runtime/monitor.h"

static void set_count(lua_State *L, const char *key, uint64_t count) {
  lua_pushinteger(L, (lua_Integer)count);
  lua_setfield(L, -2, key);
}

static void set_time(lua_State *L, const char *key, Nanoseconds time) {
  lua_pushnumber(L, seconds_from_nanoseconds(time));
  lua_setfield(L, -2, key);
}

static void push_lag(lua_State *L, LagSummary lag) {
  lua_createtable(L, 0, 4);
  set_time(L, "last", lag.last);
  set_time(L, "max", lag.max);
  set_time(L, "p50", lag.p50);
  set_time(L, "p99", lag.p99);
}

static int stats(lua_State *L) {
  const Loop *loop = loop_of(L);
  lua_createtable(L, 0, 6);
  set_count(L, "tasks", loop->tasks);
  set_count(L, "switches", loop->root != NULL ? loop->switches : 0);
  set_count(L, "timers", loop->timers.count);
  set_count(L, "blocked", monitor_count_stalls(loop));
  push_lag(L, monitor_lag(loop));
  lua_setfield(L, -2, "lag");
  workers_push_stats(L);
  lua_setfield(L, -2, "threads");
  return 1;
}

void register_stats(lua_State *L) {
  static const luaL_Reg functions[] = {{"stats", stats}, {NULL, NULL}};
  functions_register(L, functions);
  if (!loop_find(L)->is_worker) blocking_calls_install(L);
}

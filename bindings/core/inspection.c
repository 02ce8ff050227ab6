/* lull.tasks, lull.dump and lull.stats. */
#include "bindings/core/tasks.h"
#include "bindings/modules.h"
#include "bindings/workers/workers.h"
#include "runtime/diagnostics/dump.h"
#include "runtime/diagnostics/monitor.h"

static int list_tasks(lua_State *L) {
  tasks_push_list(L, loop_of(L)->root);
  return 1;
}

static int dump(lua_State *L) {
  dump_push(L, loop_of(L));
  return 1;
}

static void push_lag(lua_State *L, LagSummary lag) {
  lua_createtable(L, 0, 4);
  field_set_number(L, "last", seconds_from_nanoseconds(lag.last));
  field_set_number(L, "max", seconds_from_nanoseconds(lag.max));
  field_set_number(L, "p50", seconds_from_nanoseconds(lag.p50));
  field_set_number(L, "p99", seconds_from_nanoseconds(lag.p99));
}

static int stats(lua_State *L) {
  const Loop *loop = loop_of(L);
  lua_createtable(L, 0, 6);
  field_set_integer(L, "tasks", (lua_Integer)loop->tasks);
  field_set_integer(L, "switches", loop->root != NULL ? (lua_Integer)loop->switches : 0);
  field_set_integer(L, "timers", (lua_Integer)loop->timers.count);
  field_set_integer(L, "blocked", (lua_Integer)monitor_count_stalls(loop));
  push_lag(L, monitor_lag(loop));
  lua_setfield(L, -2, "lag");
  workers_push_stats(L);
  lua_setfield(L, -2, "threads");
  return 1;
}

void register_inspection(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"tasks", list_tasks}, {"dump", dump}, {"stats", stats}, {NULL, NULL}};
  functions_register(L, functions);
}

/* lull.tasks, lull.dump and lull.stats. */
#include "bindings/core/openers.h"
#include "bindings/core/tasks.h"
#include "runtime/diagnostics/dump.h"
#include "runtime/diagnostics/lag.h"
#include "runtime/diagnostics/stall.h"

static int list_tasks(lua_State *L) {
  tasks_push_list(L, loop_root(loop_of(L)));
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
  LoopCounts counts = loop_count(loop);
  lua_createtable(L, 0, 6);
  field_set_integer(L, "tasks", (lua_Integer)counts.tasks);
  field_set_integer(L, "switches", (lua_Integer)counts.switches);
  field_set_integer(L, "timers", (lua_Integer)counts.timers);
  field_set_integer(L, "blocked", (lua_Integer)stall_count(loop));
  push_lag(L, lag_summarize(loop));
  lua_setfield(L, -2, "lag");
  lua_tocfunction(L, lua_upvalueindex(3))(L);
  lua_setfield(L, -2, "threads");
  return 1;
}

void register_inspection(lua_State *L, lua_CFunction thread_stats) {
  static const luaL_Reg functions[] = {{"tasks", list_tasks}, {"dump", dump}, {NULL, NULL}};
  functions_register(L, functions);
  lua_pushcfunction(L, thread_stats);
  function_push(L, "stats", stats, 1);
  lua_setfield(L, -2, "stats");
}

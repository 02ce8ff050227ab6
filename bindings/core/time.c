/* lull.sleep, lull.now and lull.blocking_sleep. */
#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/modules.h"
#include "runtime/diagnostics/monitor.h"
#include "runtime/scheduler/wait.h"

static const WaitKind turn_wait = {.name = "its turn"};
static const WaitKind sleep_wait = {.name = "a sleep to end"};
static const WaitKind endless_wait = {.name = "its cancellation", .source = SOURCE_NONE};

/* A sleep always suspends, so it need not give way first. */
static int time_sleep(lua_State *L) {
  lua_Number seconds = argument_number(L, 1);
  Task *task = wait_check(L);
  if (seconds <= 0) return wait_for_turn(L, task, &turn_wait, NULL);
  Nanoseconds duration = nanoseconds_from_seconds(seconds);
  Nanoseconds deadline = nanoseconds_add(clock_now(&task->loop->clock), duration);
  wait_until(L, task, deadline);
  return wait_suspend(L, task, deadline == NEVER ? &endless_wait : &sleep_wait, NULL);
}

static int time_now(lua_State *L) {
  lua_pushnumber(L, seconds_from_nanoseconds(clock_now(&loop_of(L)->clock)));
  return 1;
}

static int time_blocking_sleep(lua_State *L) {
  Nanoseconds duration = argument_duration(L, 1);
  if (duration == NEVER && loop_of(L)->clock.is_virtual)
    argument_error(L, 1, "virtual time cannot pass for ever");
  monitor_blocking_sleep(L, loop_of(L), duration);
  return 0;
}

void register_time(lua_State *L) {
  static const luaL_Reg functions[] = {{"sleep", time_sleep},
                                       {"now", time_now},
                                       {"blocking_sleep", time_blocking_sleep},
                                       {NULL, NULL}};
  functions_register(L, functions);
}

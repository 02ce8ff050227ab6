/* lull.sleep, lull.now, lull.time and lull.blocking_sleep. */
#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "runtime/diagnostics/interrupt.h"
#include "runtime/diagnostics/lag.h"
#include "runtime/diagnostics/stall.h"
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
  Nanoseconds deadline = loop_deadline(task->loop, duration);
  wait_until(L, task, deadline);
  return wait_suspend(L, task, deadline == NEVER ? &endless_wait : &sleep_wait, NULL);
}

static int time_now(lua_State *L) {
  lua_pushnumber(L, seconds_from_nanoseconds(loop_now(loop_of(L))));
  return 1;
}

/* A virtual clock stands still once its run has ended. */
static int time_date(lua_State *L) {
  Loop *loop = loop_of(L);
  lua_pushnumber(L, clock_date(loop_has_started(loop) ? loop_clock(loop) : &(Clock){0}));
  return 1;
}

/* Returns the time left, which is zero unless the task is being interrupted. */
static Nanoseconds hold_thread(Loop *loop, Nanoseconds duration) {
  Nanoseconds end = nanoseconds_add(clock_real(), duration);
  struct timespec until = {end / SECOND, end % SECOND};
  for (Nanoseconds left = duration; left > 0; left = end - clock_real()) {
    if (loop_current(loop) != NULL && interrupt_is_due(loop)) return left;
    (void)clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until,
                          NULL); /* the clock is read anew */
  }
  return 0;
}

static int time_blocking_sleep(lua_State *L) {
  Nanoseconds duration = argument_duration(L, 1);
  Loop *loop = loop_of(L);
  Clock *clock = loop_clock(loop);
  if (duration == NEVER && clock->is_virtual)
    argument_error(L, 1, "virtual time cannot pass for ever");
  bool is_watched = loop_current(loop) != NULL && duration > 0;
  if (is_watched) stall_before_sleep(L, loop, duration);
  Nanoseconds left = clock->is_virtual ? 0 : hold_thread(loop, duration);
  if (clock->is_virtual) clock_advance_to(clock, loop_deadline(loop, duration));
  if (is_watched) stall_after_sleep(L, loop, duration, left);
  if (is_watched && loop_has_ready_task(loop)) lag_record(loop, duration - left);
  return 0;
}

void register_time(lua_State *L) {
  static const luaL_Reg functions[] = {{"sleep", time_sleep},
                                       {"now", time_now},
                                       {"time", time_date},
                                       {"blocking_sleep", time_blocking_sleep},
                                       {NULL, NULL}};
  functions_register(L, functions);
}

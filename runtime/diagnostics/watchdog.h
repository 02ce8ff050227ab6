/* The thread that looks at a loop from outside, for when the loop's own thread is held. It runs the
 * checks that other instruments give it, and sleeps while the loop does. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_WATCHDOG_H
#define LULL_RUNTIME_DIAGNOSTICS_WATCHDOG_H

#include "runtime/scheduler/hook.h"

typedef struct Watchdog Watchdog;

typedef struct Check {
  /* Runs on the watchdog's thread: at first, when that is woken, and at the latest after the time
   * that it last returned, which may be NEVER. `now` is real. */
  Nanoseconds (*run)(struct Check *check, Nanoseconds now);
  /* Without this, the check's time does not wake the watchdog while the loop is idle. */
  bool runs_while_idle;
  Watchdog *watchdog;
  Link link;
} Check;

/* May raise. */
Watchdog *watchdog_attach(lua_State *L, Loop *loop);

/* Set `run` first. */
void watchdog_add(Watchdog *watchdog, Check *check);

/* Once this returns, the check is not running. Harmless on a zeroed one. */
void watchdog_remove(Check *check);

/* From any thread, and safe in a signal handler. */
void watchdog_wake(Watchdog *watchdog);

/* Whether the loop is between EVENT_IDLE and EVENT_BUSY. From any thread. */
bool watchdog_is_loop_idle(const Watchdog *watchdog);

/* Raises the error for an errno value with which the watching could not be set up; or, for 0,
 * returns. */
void watchdog_check_start(lua_State *L, int error);

/* The number of the step that is running, or 0 between steps. From any thread. */
static inline uint64_t watchdog_step(const Loop *loop) {
  uint64_t step = atomic_load_explicit(&loop->switches, memory_order_relaxed);
  return hook_running(loop) != NULL ? step : 0;
}

#endif

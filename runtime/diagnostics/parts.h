/* What a monitor is made of. For its parts alone: the rest of lull uses monitor.h. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_PARTS_H
#define LULL_RUNTIME_DIAGNOSTICS_PARTS_H

#include "runtime/diagnostics/interrupt.h"
#include "runtime/diagnostics/lag.h"
#include "runtime/diagnostics/probe.h"
#include "runtime/diagnostics/stall.h"
#include "runtime/diagnostics/watchdog.h"
#include "runtime/platform/thread.h"

struct Monitor {
  Loop *loop;
  pthread_t thread; /* the loop's */
  Nudge nudge, *former_nudge;
  ExitHook at_exit;
  Probe probe;
  Watchdog watchdog;
  atomic_bool is_asleep; /* the loop's thread is, in libuv */
  atomic_bool is_parked; /* the watchdog is, until that sleep ends */
  uint64_t watched_switches;
  Interrupt interrupt;
  Stall stall;
  Lag lag;
  bool is_timing_batch;
  Nanoseconds batch_due; /* of the latest batch that was timed */
};

/* The monitor of the loop of this state, or NULL. */
static inline Monitor *monitor_find(lua_State *L) {
  const Loop *loop = loop_find(L);
  return loop != NULL ? loop->monitor : NULL;
}

/* The number of the step that is running, or 0 between steps. From any thread. */
static inline uint64_t monitor_step(const Monitor *monitor) {
  uint64_t step = atomic_load_explicit(&monitor->loop->switches, memory_order_relaxed);
  return atomic_load_explicit(&monitor->loop->running, memory_order_relaxed) != NULL ? step : 0;
}

#endif

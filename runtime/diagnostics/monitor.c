/* Ties the monitor's parts to the loop and to the watchdog, and measures lag. */
#include "runtime/diagnostics/monitor.h"

#include <stdlib.h>
#include <time.h>

#include "runtime/base/traceback.h"
#include "runtime/diagnostics/parts.h"
#include "runtime/scheduler/task.h"

/* Timing a batch costs a call for each step, so of those with no timer due, only some are timed. */
#define BATCH_SAMPLE_PERIOD (10 * MILLISECOND)

static void on_nudge(Nudge *nudge) {
  Monitor *monitor = CONTAINER_OF(nudge, Monitor, nudge);
  probe_arm(&monitor->probe, monitor->loop);
  stall_glimpse(monitor, nudge->context);
}

static void look(lua_State *L, Loop *loop, lua_Debug *event) {
  stall_look(L, loop->monitor, event);
  interrupt_look(L, loop->monitor, event);
}

/* Only a loop that has slept since the last look parks the watchdog, so that one which naps often
 * does not pay for waking it each time. */
static bool park(Monitor *monitor) {
  uint64_t before = monitor->watched_switches;
  monitor->watched_switches = atomic_load_explicit(&monitor->loop->switches, memory_order_relaxed);
  monitor->is_parked = monitor->watched_switches == before;
  if (monitor->is_parked && monitor->is_asleep) return true;
  monitor->is_parked = false;
  return false;
}

static Nanoseconds watch(Watchdog *watchdog) {
  Monitor *monitor = CONTAINER_OF(watchdog, Monitor, watchdog);
  Nanoseconds now = clock_real();
  Nanoseconds rest = interrupt_watch(monitor, now);
  if (monitor->stall.slow != 0) {
    Nanoseconds period = stall_watch(monitor, now);
    if (period < rest) rest = period;
  }
  return rest == NEVER || park(monitor) ? NEVER : rest;
}

static void on_exit_at_once(ExitHook *hook) { stall_flush(CONTAINER_OF(hook, Monitor, at_exit)); }

static void discard(Monitor *monitor) {
  nudge_accept(monitor->former_nudge);
  stall_stop(monitor);
  list_remove(&monitor->at_exit.link);
  lag_free(&monitor->lag);
  monitor->loop->monitor = NULL;
  free(monitor);
}

static int start_watching(Monitor *monitor) {
  int error = watchdog_start(&monitor->watchdog);
  if (error != 0) return error;
  error = uv_translate_sys_error(interrupt_start(monitor));
  if (error == 0) return 0;
  watchdog_stop(&monitor->watchdog);
  watchdog_close(&monitor->watchdog);
  return error;
}

void monitor_start(lua_State *L, Loop *loop) {
  Monitor *monitor = calloc(1, sizeof *monitor);
  if (monitor == NULL) raise_out_of_memory(L);
  monitor->loop = loop;
  monitor->thread = pthread_self();
  monitor->nudge.receive = on_nudge;
  monitor->at_exit.run = on_exit_at_once;
  monitor->probe.look = look;
  monitor->watchdog.watch = watch;
  stall_start(monitor);
  loop->monitor = monitor;
  loop_at_exit(loop, &monitor->at_exit);
  monitor->former_nudge = nudge_accept(&monitor->nudge);
  int error = start_watching(monitor);
  if (error == 0) return;
  discard(monitor);
  raise_misuse(L, "cannot start the loop's watchdog: %s", uv_strerror(error));
}

void monitor_stop(Loop *loop) {
  Monitor *monitor = loop->monitor;
  watchdog_stop(&monitor->watchdog);
  interrupt_stop(monitor); /* from here on, the loop of another thread may end the process */
  watchdog_close(&monitor->watchdog);
  discard(monitor);
}

void monitor_sleep_begin(Loop *loop) { loop->monitor->is_asleep = true; }

void monitor_sleep_end(Loop *loop) {
  Monitor *monitor = loop->monitor;
  monitor->is_asleep = false;
  if (monitor->is_parked && atomic_exchange(&monitor->is_parked, false))
    watchdog_wake(&monitor->watchdog);
}

/* A batch gives a sample of lag as it begins, if a timer is due, and another before its last step,
 * which has waited for all the others. */
void monitor_turn(Loop *loop) {
  Monitor *monitor = loop->monitor;
  Nanoseconds now = loop->turn_time, deadline = timers_next_deadline(&loop->timers);
  atomic_store_explicit(&monitor->stall.clock_time, now, memory_order_relaxed);
  monitor->is_timing_batch = deadline <= now || now - monitor->batch_due >= BATCH_SAMPLE_PERIOD;
  if (!monitor->is_timing_batch) return;
  if (deadline <= now) lag_record(&monitor->lag, now, now - deadline);
  monitor->batch_due = deadline <= now ? deadline : now;
  atomic_store_explicit(&loop->attention, true, memory_order_relaxed);
}

static void time_batch(Monitor *monitor, const Task *task) {
  Loop *loop = monitor->loop;
  monitor->is_timing_batch =
      task != loop->last_of_batch && loop->first_ready != loop->last_of_batch;
  if (monitor->is_timing_batch) {
    atomic_store_explicit(&loop->attention, true, memory_order_relaxed);
  } else if (task != loop->last_of_batch) {
    Nanoseconds now = clock_now(&loop->clock);
    lag_record(&monitor->lag, now, now - monitor->batch_due);
  }
}

void monitor_attend(Loop *loop, Task *task) {
  Monitor *monitor = loop->monitor;
  stall_end_step(monitor);
  if (task != NULL && monitor->is_timing_batch) time_batch(monitor, task);
  interrupt_attend(monitor, task);
}

/* Returns the time left, which is zero unless the task is being interrupted. */
static Nanoseconds hold_thread(Monitor *monitor, Nanoseconds duration) {
  Nanoseconds end = nanoseconds_add(clock_real(), duration);
  struct timespec until = {end / SECOND, end % SECOND};
  for (Nanoseconds left = duration; left > 0; left = end - clock_real()) {
    if (interrupt_is_due(monitor)) return left;
    (void)clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until,
                          NULL); /* the clock is read anew */
  }
  return 0;
}

void monitor_blocking_sleep(lua_State *L, Loop *loop, Nanoseconds duration) {
  Monitor *monitor = loop->monitor;
  if (monitor == NULL || loop->current == NULL || duration == 0) {
    clock_block(&loop->clock, duration);
    return;
  }
  Nanoseconds left = 0;
  if (loop->options.slow != 0) stall_before_sleep(L, monitor, duration);
  if (loop->clock.is_virtual)
    clock_block(&loop->clock, duration);
  else
    left = hold_thread(monitor, duration);
  if (loop->options.slow != 0) stall_after_sleep(L, monitor, duration, left);
  if (loop->first_ready != NULL)
    lag_record(&monitor->lag, clock_now(&loop->clock), duration - left);
}

LagSummary monitor_lag(const Loop *loop) {
  if (loop->monitor == NULL) return (LagSummary){0};
  return lag_summarize(&loop->monitor->lag, clock_now(&loop->clock));
}

uint64_t monitor_count_stalls(const Loop *loop) {
  return loop->monitor != NULL ? loop->monitor->stall.count : 0;
}

/* The blocking report. A switch only counts steps, and the watchdog does the rest. When it finds
 * one step still running after `slow` while something waits, it nudges the loop's thread. The
 * nudge's handler takes a glimpse, which is all there is for as long as a C call is stuck, and arms
 * the probe. The probe takes a sample, which is reported at the step's end, or after a second. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_H

#include <pthread.h>

#include "runtime/diagnostics/loop_finder.h"
#include "runtime/diagnostics/restart.h"
#include "runtime/diagnostics/stall_log.h"
#include "runtime/diagnostics/task_tree.h"

/* What is known of one step. Times are real. */
typedef struct Step {
  uint64_t number;
  Nanoseconds seen;          /* when it was first seen running, less any stop of the process */
  Nanoseconds head_start;    /* how long it had probably run by then */
  Nanoseconds slept;         /* in lull.blocking_sleep */
  Nanoseconds waiting_since; /* when something was first seen waiting, or 0 */
  Nanoseconds asked;         /* when the nudge that awaits its probe was sent, or 0 */
  /* These count from `seen`. */
  Nanoseconds last_look, next_look;
  Nanoseconds weight; /* the part of the step that the sample stands for; 0 if there is none */
  bool was_asleep;    /* the thread, when it was last nudged */
  bool was_disturbed; /* by a nudge, asleep in a call that may not expect signals */
  bool causes_lag;    /* that no timer will show */
  Told told;
} Step;

/* What a signal handler can safely find out. It has the struct while `is_wanted` is set, and the
 * watchdog has it otherwise. */
typedef struct Glimpse {
  atomic_bool is_wanted;
  uint64_t step;
  const BlockingCall *call;
  Site site;
  Label label;
  bool awaits_io;
  Restart restart;
} Glimpse;

typedef struct Stall {
  Nanoseconds slow, period;
  clockid_t cpu_clock;            /* of the loop's thread */
  _Atomic Nanoseconds clock_time; /* the loop's, as the turn began or a blocking sleep ended */
  Glimpse glimpse;

  /* The loop's thread writes these. */
  _Atomic(const BlockingCall *) call;
  _Atomic uint64_t call_step;
  Site call_site;
  LoopFinder finder;
  const lua_State *finder_thread; /* is only compared */
  uint64_t finder_step;
  uint64_t count, logged; /* stalls that were sighted, and that have ended */

  /* Its signal handler writes these, for the probe. */
  _Atomic Nanoseconds glimpse_time;
  _Atomic(const BlockingCall *) glimpsed_call;

  pthread_mutex_t lock;          /* guards the rest */
  Nanoseconds watched, cpu_time; /* as of the latest look at the step */
  Step step;
  StallSample sample;
  StallLog log;
} Stall;

void stall_start(Monitor *monitor);

/* Once the watchdog has stopped. */
void stall_stop(Monitor *monitor);

/* Reports the step that has just ended, or in which the process exits, if it was a stall. */
void stall_end_step(Monitor *monitor);

/* Reports that step, and the counts of repeats. */
void stall_flush(Monitor *monitor);

/* For the watchdog: returns how soon it is to be called again. */
Nanoseconds stall_watch(Monitor *monitor, Nanoseconds now);

/* From the nudge's handler, which has armed the probe; and from the probe. */
void stall_glimpse(Monitor *monitor, void *context);
void stall_look(lua_State *L, Monitor *monitor, lua_Debug *event);

/* The running task is about to hold the thread for `duration` on the loop's clock; and has,
 * but for what an interruption left unslept. */
void stall_before_sleep(lua_State *L, Monitor *monitor, Nanoseconds duration);
void stall_after_sleep(lua_State *L, Monitor *monitor, Nanoseconds duration, Nanoseconds unslept);

/* The rest is between stall.c, which is the loop's side, and stall_watch.c. */

/* How long a step runs before it is reported without waiting for its end. */
static inline Nanoseconds stall_patience(const Stall *stall) {
  return stall->slow > SECOND ? stall->slow : SECOND;
}

/* Under the lock: brings `step` up to date, for the step with this number. */
void stall_follow(Monitor *monitor, uint64_t number, Nanoseconds now);

/* Under the lock: how long the step has run, and the time on the loop's clock. A virtual clock is
 * taken to run on at real speed, or nothing would be overdue beside an endless loop. */
Nanoseconds stall_duration(const Monitor *monitor, Nanoseconds now);
Nanoseconds stall_clock(const Monitor *monitor, Nanoseconds now);

/* Who would be waiting at `time` on the loop's clock. From any thread, during step `number`; I/O
 * counts even if no task waits for any. */
int stall_find_waiters(Monitor *monitor, uint64_t number, Nanoseconds time);

#endif

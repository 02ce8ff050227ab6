/* The state of the blocking report, and the watchdog's side of it. stall.c is the loop's side. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_WATCH_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_WATCH_H

#include "runtime/diagnostics/loop_finder.h"
#include "runtime/diagnostics/stall_log.h"
#include "runtime/diagnostics/task_tree.h"
#include "runtime/diagnostics/watchdog.h"
#include "runtime/platform/thread.h"
#include "runtime/scheduler/instrument.h"

/* What is known of one step. Times are real. */
typedef struct Step {
  uint64_t number;
  Nanoseconds seen;          /* when it was first seen running, less any stop of the process */
  Nanoseconds head_start;    /* how long it had probably run by then */
  Nanoseconds slept;         /* in lull.blocking_sleep */
  Nanoseconds waiting_since; /* when something was first seen waiting, or 0 */
  Nanoseconds asked;         /* when the sample that is still to be taken was asked for, or 0 */
  /* These count from `seen`. */
  Nanoseconds last_look, next_look;
  Nanoseconds weight; /* the part of the step that the sample stands for; 0 if there is none */
  bool was_asleep;    /* the thread, when the hook was last set */
  bool causes_lag;    /* that no timer will show */
  Told told;
} Step;

enum { HOOK_SET, HOOK_ASKED, HOOK_SETTING };

/* The watchdog asks for the hook to be set. The loop's signal handler does that, or the watchdog
 * itself if that thread is asleep. Whichever moves the state on from ASKED has the other fields. */
typedef struct HookRequest {
  atomic_int state;
  uint64_t step;
  Label label; /* of the task of that step */
  _Atomic Nanoseconds time;
  _Atomic(const BlockingCall *) call; /* that was being made then */
} HookRequest;

typedef struct Stall {
  Instrument instrument;
  Nanoseconds slow, period;
  Check check;
  InterruptTarget target;
  HookClient sampler, loop_follower;
  HookRequest request;
  _Atomic Nanoseconds clock_time; /* the loop's, as the turn began or a blocking sleep ended */

  /* The loop's thread writes these. */
  _Atomic(const BlockingCall *) call;
  _Atomic uint64_t call_step;
  LoopFinder finder;
  const lua_State *finder_thread; /* is only compared */
  uint64_t finder_step;
  uint64_t count, logged; /* stalls that were sampled, and that have ended */

  pthread_mutex_t lock; /* guards the rest */
  Site call_site;
  Nanoseconds watched; /* when the step was last looked at */
  Step step;
  StallSample sample;
  StallLog log;
} Stall;

/* The `run` of `check`, and the `receive` of `target`. */
Nanoseconds stall_watch(Check *check, Nanoseconds now);
void stall_set_hook(InterruptTarget *target);

/* How long a step runs before it is reported without waiting for its end. */
static inline Nanoseconds stall_announce_time(const Stall *stall) {
  return stall->slow > SECOND ? stall->slow : SECOND;
}

/* Under the lock: brings `step` up to date, for the step with this number. */
void stall_follow(Stall *stall, uint64_t number, Nanoseconds now);

/* Under the lock: how long the step has run, and the time on the loop's clock. A virtual clock is
 * taken to run on at real speed, or nothing would be overdue beside an endless loop. */
Nanoseconds stall_duration(const Stall *stall, Nanoseconds now);
Nanoseconds stall_clock(const Stall *stall, Nanoseconds now);

/* Who would be waiting at `time` on the loop's clock. From any thread, during step `number`. */
int stall_find_waiters(Stall *stall, uint64_t number, Nanoseconds time);

#endif

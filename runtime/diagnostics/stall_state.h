/* What the watchdog and the loop's thread both know of stalls, and the rules for what is one. See
 * stall.h. The functions here need the lock. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_STATE_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_STATE_H

#include "runtime/diagnostics/loop_finder.h"
#include "runtime/diagnostics/stall_log.h"
#include "runtime/diagnostics/stall_tally.h"
#include "runtime/diagnostics/task_tree.h"
#include "runtime/diagnostics/watchdog.h"
#include "runtime/platform/thread.h"
#include "runtime/scheduler/instrument.h"

/* Stalls are measured in held time, which passes only while the loop's thread computes or is
 * blocked in a call. It stands still while the loop is idle, while the thread waits for a processor
 * and while the process is stopped, since no code is to blame for those. */
typedef struct HeldClock {
  Nanoseconds time;
  Nanoseconds real, cpu; /* the other two clocks, when this one was last moved */
  bool was_asleep;       /* the thread, at that moment */
} HeldClock;

/* A stretch of the loop's work that may turn out to be a stall. Its age is the held time since it
 * was first seen. */
typedef struct Episode {
  uint64_t step;             /* the number of the step in which, or after which, it began */
  bool is_open;              /* it has been seen, and has not been reported or dropped */
  bool is_stall;             /* once set, it stays */
  int waiters;               /* who has been kept waiting long enough to count */
  Nanoseconds start;         /* on the held clock */
  Nanoseconds head_start;    /* how long it had probably lasted by then */
  Nanoseconds virtual_sleep; /* in lull.blocking_sleep */
  Nanoseconds waiting_since; /* its age when a waiter other than a timer was first seen, or NEVER */
  Nanoseconds named_at;      /* its age when `names` was filled in */
  WaiterNames names;         /* empty if the waiters have not been named */
  Told told;
  Site announced; /* the site that was told */
} Episode;

/* The samples of the present step. */
typedef struct StepSamples {
  Nanoseconds taken_at, due_at; /* the step's age at the latest sample, and for the next */
  bool has_slept;               /* in lull.blocking_sleep */
  /* The latest is kept out of the tally, as the loop finder may still correct it. Its weight is 0
   * if there is none. */
  StallSample latest;
  StallTally tally;
} StepSamples;

enum { HOOK_SET, HOOK_ASKED, HOOK_SETTING };

/* The watchdog asks for the hook to be set, and asks again at each look until a sample has been
 * taken. The loop's signal handler sets it, or the watchdog itself if that thread is asleep.
 * Whichever moves the state on from HOOK_ASKED may write the other fields. */
typedef struct HookRequest {
  atomic_int state;
  _Atomic uint64_t step; /* in which the hook was last set */
  Label label;           /* of the task of that step */
  /* These are about the settings since the last sample. */
  atomic_int settings, settings_in_finalizer;
  _Atomic Nanoseconds first_cpu_time;
  atomic_bool found_asleep;
} HookRequest;

typedef struct Stall {
  Instrument instrument;
  Nanoseconds slow;
  Nanoseconds period; /* between two looks */
  Check check;
  InterruptTarget target;
  HookClient sampler, loop_follower;
  HookRequest request;
  atomic_bool is_sample_wanted;
  atomic_bool step_needs_ending, turn_needs_ending; /* these spare most steps and turns the lock */

  /* The loop's thread writes these. */
  _Atomic uint64_t turns;
  _Atomic Nanoseconds turn_time; /* the loop's clock as the turn began, or a virtual sleep ended */
  atomic_bool was_polled;        /* libuv, before this turn */
  atomic_bool had_due_timer;     /* this turn, so that its batch ends with that timer's task */
  atomic_bool is_with_host;      /* the thread, so that its time is not the loop's */
  _Atomic(const BlockingCall *) call; /* the known call that is being made, if any */

  /* Only the loop's thread uses these. */
  LoopFinder finder;
  const lua_State *finder_thread; /* is only compared */
  uint64_t finder_step;
  Nanoseconds sleep_start; /* on the held clock */
  uint64_t count;          /* of the stalls that have ended */

  pthread_mutex_t lock; /* guards the rest; no Lua code may run under it, not even a finalizer */
  HeldClock clock;
  _Atomic uint64_t seen_turn; /* may be read without the lock */
  Episode step;               /* the latest step that was seen */
  Episode callbacks;          /* the time since that step ended */
  Episode turn;               /* the part of this turn for which a timer or I/O has been waiting */
  StepSamples samples;
  StallTally turn_tally;    /* from the turn's steps that have ended */
  Nanoseconds wanted_since; /* on the held clock */
  uint64_t call_step;       /* in which `call` was made */
  StallSample call_sample;  /* its site; and all the rest if `task` is not empty */
  StallLog log;
} Stall;

/* Moves the held clock on, and opens the episode of the step with this number if that is new, or
 * of the callbacks if it is 0. Returns that episode. */
Episode *stall_catch_up(Stall *stall, uint64_t step, bool is_asleep);

/* Without and with the time in virtual sleeps. */
Nanoseconds episode_real_age(const Stall *stall, const Episode *episode);
Nanoseconds episode_age(const Stall *stall, const Episode *episode);

/* Whether a step, or the callbacks, have held the loop for over `slow`; and the time to report. */
bool episode_is_long(const Stall *stall, const Episode *episode);
Nanoseconds episode_duration(const Stall *stall, const Episode *episode);

/* Takes note of who is waiting now for a step or the callbacks. Returns whether that has made it a
 * stall, which it was not before. */
bool episode_note_waiters(Stall *stall, Episode *episode, int waiters);

/* The same for the turn. */
void stall_note_turn_waiters(Stall *stall, int waiters);

/* How long the turn's short steps have kept a timer or I/O waiting; and whether that is a stall. */
Nanoseconds stall_turn_delay(const Stall *stall);
bool stall_is_turn_too_long(const Stall *stall);

/* The time on the loop's clock. A virtual clock is taken to run on during a step, or nothing would
 * be overdue beside an endless loop. */
Nanoseconds stall_loop_time(const Stall *stall, const Episode *episode);

/* For a report on the episode. */
StallFacts episode_facts(const Stall *stall, const Episode *episode, const StallSample *sample);

/* How long a stall lasts before it is announced without waiting for its end. Needs no lock. */
static inline Nanoseconds stall_announce_time(const Stall *stall) {
  return stall->slow > SECOND ? stall->slow : SECOND;
}

#endif

/* Timers on the loop's clock: a heap ordered by deadline, then by the order they were set. */
#ifndef LULL_RUNTIME_SCHEDULER_TIMERS_H
#define LULL_RUNTIME_SCHEDULER_TIMERS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "runtime/base/nanoseconds.h"

/* Zeroed, a timer is stopped. `expire` runs between batches, and like any callback may not call
 * Lua. */
typedef struct Timer {
  void (*expire)(struct Timer *timer);
  uint32_t ticket; /* from 1; 0 while stopped */
  bool is_exact;   /* a simulation does not make it late */
} Timer;

/* Timers are scattered over memory, so sifting touches none: the keys lie in the heap itself, and
 * the positions in an array of their own. */
typedef struct TimerEntry {
  Nanoseconds deadline;
  uint64_t sequence;
  Timer *timer;
  uint32_t ticket;
} TimerEntry;

typedef struct Timers {
  TimerEntry *entries; /* those from `count` to `issued` hold the tickets that are free */
  uint32_t *positions; /* by ticket */
  uint32_t count, issued, capacity;
  uint64_t sequence;
  _Atomic Nanoseconds earliest; /* the next deadline or NEVER, for other threads to read */
} Timers;

/* Starts a stopped timer. False if memory ran out. */
bool timers_start(Timers *timers, Timer *timer, Nanoseconds deadline);

/* Harmless on a stopped timer. */
void timers_stop(Timers *timers, Timer *timer);

/* Stops and expires every timer that is due at `now`. */
void timers_expire(Timers *timers, Nanoseconds now);

void timers_free(Timers *timers);

static inline bool timer_is_running(const Timer *timer) { return timer->ticket != 0; }

static inline Nanoseconds timers_next_deadline(const Timers *timers) {
  return timers->count > 0 ? timers->entries[0].deadline : NEVER;
}

/* The timer that is due first. There must be one. */
static inline const Timer *timers_next(const Timers *timers) { return timers->entries[0].timer; }

static inline Nanoseconds timers_deadline_of(const Timers *timers, const Timer *timer) {
  return timer_is_running(timer) ? timers->entries[timers->positions[timer->ticket]].deadline
                                 : NEVER;
}

#endif

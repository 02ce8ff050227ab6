/* Timers on the loop's clock: a heap ordered by deadline, then by the order they were set. */
#ifndef LULL_RUNTIME_TIMERS_H
#define LULL_RUNTIME_TIMERS_H

#include <stdatomic.h>
#include <stddef.h>

#include "runtime/clock.h"

/* Zeroed, a timer is stopped. `expire` runs between batches, and may only wake or cancel. */
typedef struct Timer {
  void (*expire)(struct Timer *timer);
  size_t position; /* in the heap, from 1; 0 while stopped */
} Timer;

/* The keys lie in the heap itself, so that sifting reads no timer. */
typedef struct TimerEntry {
  Nanoseconds deadline;
  uint64_t sequence;
  Timer *timer;
} TimerEntry;

typedef struct Timers {
  TimerEntry *entries;
  size_t count, capacity;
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

static inline Nanoseconds timers_next_deadline(const Timers *timers) {
  return timers->count > 0 ? timers->entries[0].deadline : NEVER;
}

static inline Nanoseconds timers_deadline_of(const Timers *timers, const Timer *timer) {
  return timer->position > 0 ? timers->entries[timer->position - 1].deadline : NEVER;
}

#endif

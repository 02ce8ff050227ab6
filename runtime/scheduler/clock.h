/* The loop's clock, real or virtual. */
#ifndef LULL_RUNTIME_SCHEDULER_CLOCK_H
#define LULL_RUNTIME_SCHEDULER_CLOCK_H

#include <stdbool.h>
#include <time.h>

#include "runtime/base/nanoseconds.h"

typedef struct Clock {
  bool is_virtual;
  bool saw_activity;
  Nanoseconds origin;      /* the real time at which the clock read zero */
  time_t start_date;       /* the same moment, in whole seconds since 1970 */
  Nanoseconds virtual_now; /* moves only through clock_advance_to */
} Clock;

void clock_start(Clock *clock, bool is_virtual);

/* Starts a virtual clock whose date is the same in every run. */
void clock_start_simulated(Clock *clock);

static inline Nanoseconds clock_now(const Clock *clock) {
  return clock->is_virtual ? clock->virtual_now : clock_real() - clock->origin;
}

/* Seconds since 1970. A virtual clock counts them from the second in which it started. */
double clock_date(const Clock *clock);

/* For a callback that has worked on I/O but may wake no task. However long that took, it was not
 * the quiet after which a virtual clock jumps. */
static inline void clock_note_activity(Clock *clock) { clock->saw_activity = true; }

/* Moves a virtual clock forward, never back. */
void clock_advance_to(Clock *clock, Nanoseconds time);

#endif

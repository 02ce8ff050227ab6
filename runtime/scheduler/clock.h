/* The loop's clock, real or virtual. */
#ifndef LULL_RUNTIME_SCHEDULER_CLOCK_H
#define LULL_RUNTIME_SCHEDULER_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

typedef int64_t Nanoseconds;

#define MILLISECOND ((Nanoseconds)1000000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

typedef struct Clock {
  bool is_virtual;
  Nanoseconds origin;      /* the real time at which the clock read zero */
  Nanoseconds virtual_now; /* moves only through clock_advance_to and clock_block */
} Clock;

/* The system's monotonic time. Safe on any thread and in a signal handler. */
Nanoseconds clock_real(void);

void clock_start(Clock *clock, bool is_virtual);

static inline Nanoseconds clock_now(const Clock *clock) {
  return clock->is_virtual ? clock->virtual_now : clock_real() - clock->origin;
}

/* Moves a virtual clock forward, never back. */
void clock_advance_to(Clock *clock, Nanoseconds time);

/* Holds the thread for the whole of `duration`, whatever signals arrive; or advances a virtual
 * clock by it. */
void clock_block(Clock *clock, Nanoseconds duration);

/* Rounds up. Gives 0 for zero or less, and NEVER for what does not fit. Not for NaN. */
Nanoseconds nanoseconds_from_seconds(double seconds);

static inline double seconds_from_nanoseconds(Nanoseconds time) { return (double)time / 1e9; }

/* The sum of two times that are not negative, or NEVER if it does not fit. */
static inline Nanoseconds nanoseconds_add(Nanoseconds time, Nanoseconds duration) {
  return duration >= NEVER - time ? NEVER : time + duration;
}

#endif

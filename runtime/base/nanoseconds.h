/* Times and durations, as whole nanoseconds. */
#ifndef LULL_RUNTIME_BASE_NANOSECONDS_H
#define LULL_RUNTIME_BASE_NANOSECONDS_H

#include <stdint.h>

typedef int64_t Nanoseconds;

#define MILLISECOND ((Nanoseconds)1000000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

/* The system's monotonic time. Safe on any thread and in a signal handler. */
Nanoseconds clock_real(void);

/* The processor time that the calling thread has used. */
Nanoseconds clock_thread(void);

/* Rounds up. Gives 0 for zero or less, and NEVER for what does not fit. Not for NaN. */
Nanoseconds nanoseconds_from_seconds(double seconds);

static inline double seconds_from_nanoseconds(Nanoseconds time) { return (double)time / 1e9; }

/* The sum of two times that are not negative, or NEVER if it does not fit. */
static inline Nanoseconds nanoseconds_add(Nanoseconds time, Nanoseconds duration) {
  return duration >= NEVER - time ? NEVER : time + duration;
}

#endif

#include "runtime/base/nanoseconds.h"

#include <time.h>

static Nanoseconds read_clock(clockid_t clock) {
  struct timespec now = {0, 0};
  (void)clock_gettime(clock, &now); /* fails only for an unknown clock */
  return now.tv_sec * SECOND + now.tv_nsec;
}

Nanoseconds clock_real(void) { return read_clock(CLOCK_MONOTONIC); }

Nanoseconds clock_thread(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

/* The least count that reads back as at least `seconds`. A plain ceil would add a nanosecond to
 * 1.1, for the error in its last bit. */
Nanoseconds nanoseconds_from_seconds(double seconds) {
  if (seconds <= 0) return 0;
  if (seconds >= 9e9) return NEVER;
  Nanoseconds count = (Nanoseconds)(seconds * 1e9);
  return seconds_from_nanoseconds(count) < seconds ? count + 1 : count;
}

#include "runtime/scheduler/clock.h"

#include <time.h>

Nanoseconds clock_real(void) {
  struct timespec now = {0, 0};
  (void)clock_gettime(CLOCK_MONOTONIC, &now); /* fails only for an unknown clock */
  return now.tv_sec * SECOND + now.tv_nsec;
}

void clock_start(Clock *clock, bool is_virtual) {
  *clock = (Clock){.is_virtual = is_virtual, .origin = clock_real()};
}

void clock_advance_to(Clock *clock, Nanoseconds time) {
  if (time > clock->virtual_now) clock->virtual_now = time;
}

void clock_block(Clock *clock, Nanoseconds duration) {
  if (clock->is_virtual) {
    clock_advance_to(clock, nanoseconds_add(clock->virtual_now, duration));
    return;
  }
  Nanoseconds end = nanoseconds_add(clock_real(), duration);
  for (Nanoseconds left = duration; left > 0; left = end - clock_real()) {
    struct timespec pause = {left / SECOND, left % SECOND};
    (void)nanosleep(&pause, NULL); /* the clock says whether a signal cut it short */
  }
}

/* The least count that reads back as at least `seconds`. A plain ceil would add a nanosecond to
 * 1.1, for the error in its last bit. */
Nanoseconds nanoseconds_from_seconds(double seconds) {
  if (seconds <= 0) return 0;
  if (seconds >= 9e9) return NEVER;
  Nanoseconds count = (Nanoseconds)(seconds * 1e9);
  return seconds_from_nanoseconds(count) < seconds ? count + 1 : count;
}

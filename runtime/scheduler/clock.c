#include "runtime/scheduler/clock.h"

void clock_start(Clock *clock, bool is_virtual) {
  *clock = (Clock){.is_virtual = is_virtual, .origin = clock_real(), .start_date = time(NULL)};
}

void clock_start_simulated(Clock *clock) {
  clock_start(clock, true);
  clock->start_date = 1893456000; /* 2030-01-01 00:00:00 UTC */
}

double clock_date(const Clock *clock) {
  if (clock->is_virtual)
    return (double)clock->start_date + seconds_from_nanoseconds(clock->virtual_now);
  struct timespec now = {0, 0};
  (void)clock_gettime(CLOCK_REALTIME, &now); /* fails only for an unknown clock */
  return (double)now.tv_sec + seconds_from_nanoseconds(now.tv_nsec);
}

void clock_advance_to(Clock *clock, Nanoseconds time) {
  if (time > clock->virtual_now) clock->virtual_now = time;
}

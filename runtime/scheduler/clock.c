#include "runtime/scheduler/clock.h"

void clock_start(Clock *clock, bool is_virtual) {
  *clock = (Clock){.is_virtual = is_virtual, .origin = clock_real()};
}

void clock_advance_to(Clock *clock, Nanoseconds time) {
  if (time > clock->virtual_now) clock->virtual_now = time;
}

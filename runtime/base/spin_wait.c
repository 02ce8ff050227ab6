#include "runtime/base/spin_wait.h"

#define SPIN_TIME (MILLISECOND / 10)
#define MOST_SKIPS 256

bool spin_wait(SpinWait *spin, bool (*has_come)(void *), void *subject, Nanoseconds latest) {
  if (spin->skips_left > 0) {
    spin->skips_left--;
    return false;
  }
  Nanoseconds end = clock_real() + SPIN_TIME;
  if (end > latest) return false;
  while (clock_real() < end) {
    if (!has_come(subject)) continue;
    spin->back_off /= 2;
    return true;
  }
  spin->skips_left = spin->back_off;
  if (spin->back_off < MOST_SKIPS) spin->back_off = 2 * spin->back_off + 1;
  return false;
}

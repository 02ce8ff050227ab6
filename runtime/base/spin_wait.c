#include "runtime/base/spin_wait.h"

#define WATCH_TIME (MILLISECOND / 10)
#define MOST_UNWATCHED 256

bool spin_wait(SpinWait *spin, bool (*has_come)(void *), void *subject, Nanoseconds latest) {
  if (spin->unwatched > 0) {
    spin->unwatched--;
    return false;
  }
  Nanoseconds end = clock_real() + WATCH_TIME;
  if (end > latest) return false;
  while (clock_real() < end) {
    if (!has_come(subject)) continue;
    spin->back_off /= 2;
    return true;
  }
  spin->unwatched = spin->back_off;
  if (spin->back_off < MOST_UNWATCHED) spin->back_off = 2 * spin->back_off + 1;
  return false;
}

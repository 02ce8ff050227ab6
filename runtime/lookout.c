#include "runtime/lookout.h"

#define WATCH_TIME (MILLISECOND / 10)
#define MOST_UNWATCHED 256

bool lookout_watch(Lookout *lookout, bool (*has_come)(void *), void *subject, Nanoseconds latest) {
  if (lookout->unwatched > 0) {
    lookout->unwatched--;
    return false;
  }
  Nanoseconds end = clock_real() + WATCH_TIME;
  if (end > latest) return false;
  while (clock_real() < end) {
    if (!has_come(subject)) continue;
    lookout->back_off /= 2;
    return true;
  }
  lookout->unwatched = lookout->back_off;
  if (lookout->back_off < MOST_UNWATCHED) lookout->back_off = 2 * lookout->back_off + 1;
  return false;
}

/* Waking a thread costs more than a small job does, so one that expects something watches for it
 * for a moment before it sleeps. Each vain watch doubles the number of sleeps without one. */
#ifndef LULL_RUNTIME_BASE_SPIN_WAIT_H
#define LULL_RUNTIME_BASE_SPIN_WAIT_H

#include <stdbool.h>

#include "runtime/scheduler/clock.h"

/* Belongs to one thread, and starts as zeroes. */
typedef struct SpinWait {
  unsigned unwatched, back_off;
} SpinWait;

/* Returns whether `has_come(subject)` came true. No watch lasts past the real time `latest`. */
bool spin_wait(SpinWait *spin, bool (*has_come)(void *), void *subject, Nanoseconds latest);

#endif

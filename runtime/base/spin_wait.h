/* Busy waiting, for a moment, before a thread goes to sleep.
 *
 * Putting a thread to sleep and waking it again takes longer than a small job does. So a thread
 * that expects something soon first polls for it. Polling in vain wastes the processor, so after
 * each miss the thread skips the polling for twice as many sleeps as before. */
#ifndef LULL_RUNTIME_BASE_SPIN_WAIT_H
#define LULL_RUNTIME_BASE_SPIN_WAIT_H

#include <stdbool.h>

#include "runtime/base/nanoseconds.h"

/* Belongs to one thread, and starts as zeroes. */
typedef struct SpinWait {
  unsigned skips_left; /* calls that are to return at once */
  unsigned back_off;   /* what `skips_left` becomes after the next miss */
} SpinWait;

/* Returns whether `has_come(subject)` came true. It never polls past the real time `latest`. */
bool spin_wait(SpinWait *spin, bool (*has_come)(void *), void *subject, Nanoseconds latest);

#endif

/* Ending a deadlock. */
#ifndef LULL_RUNTIME_SCHEDULER_DEADLOCK_H
#define LULL_RUNTIME_SCHEDULER_DEADLOCK_H

#include "runtime/scheduler/loop.h"

/* Reports the deadlock, and cancels its tasks through their shields. At least one task is ready
 * afterwards. `reason` completes "deadlock: ...". */
void deadlock_break(Loop *loop, const char *reason);

#endif

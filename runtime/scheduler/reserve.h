/* Address space that is set aside while there are many tasks, and given up when memory runs out.
 *
 * Unwinding a task allocates a little, and Lua collects the whole heap at each allocation that
 * fails. Without room to start in, thousands of tasks would each pay for that. */
#ifndef LULL_RUNTIME_SCHEDULER_RESERVE_H
#define LULL_RUNTIME_SCHEDULER_RESERVE_H

#include "runtime/scheduler/types.h"

/* The reserve is taken each time the count of tasks rises to a multiple of this. */
#define RESERVE_TASKS 1024

/* Both are harmless if there is nothing to do. The reserve is never touched, so it takes no RAM. */
void reserve_take(Loop *loop);
void reserve_give_up(Loop *loop);

#endif

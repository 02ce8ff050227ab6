/* The queue of tasks that are ready to run. */
#ifndef LULL_RUNTIME_SCHEDULER_READY_H
#define LULL_RUNTIME_SCHEDULER_READY_H

#include "runtime/scheduler/types.h"

/* Another thread may look at whether there is one, and needs no ordering. */
static inline void ready_set_first(Loop *loop, Task *task) {
  atomic_store_explicit(&loop->first_ready, task, memory_order_relaxed);
}

static inline void ready_append(Task *task) {
  Loop *loop = task->loop;
  task->next_ready = NULL;
  if (loop->first_ready == NULL)
    ready_set_first(loop, task);
  else
    loop->last_ready->next_ready = task;
  loop->last_ready = task;
}

/* For a run with a seed: puts a queue that is not empty in the order that the seed chooses, and
 * returns the last task of the next batch. Any behind that one are held back. */
Task *ready_arrange(Loop *loop);

#endif

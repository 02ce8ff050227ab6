/* Tasks that wait for one another. A task waits for the holder of what it wants, or for the tasks
 * of the group that it cannot leave, or for the jobs of its combinator. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_CYCLE_H
#define LULL_RUNTIME_DIAGNOSTICS_CYCLE_H

#include "runtime/diagnostics/task_tree.h"

/* Each task waits for the next, and the last for the first. */
typedef struct Cycle {
  Task **tasks;
  size_t count; /* 0 if there is no cycle */
} Cycle;

/* Finds one cycle that the included tasks at or under `top` lead to, and pushes a value that keeps
 * it alive. Takes linear time. May raise. The collector must be stopped, as for task_tree_push. */
Cycle cycle_push(lua_State *L, Loop *loop, Scope *top, TaskFilter *includes);

#endif

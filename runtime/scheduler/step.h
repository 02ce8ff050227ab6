/* The life of a task: its start, its steps and its end. */
#ifndef LULL_RUNTIME_SCHEDULER_STEP_H
#define LULL_RUNTIME_SCHEDULER_STEP_H

#include "runtime/scheduler/task.h"

/* Starts the task whose fresh userdata is on top of the stack, as a child of `group`. Its function
 * and arguments are the `count` values from `first` on, which stay where they are. May raise, and
 * the task then never runs. */
void task_start(lua_State *L, Group *group, int first, int count, bool daemon);

/* Resumes each task that is ready now, once. Those that become ready meanwhile are left. */
void tasks_run_batch(Loop *loop);

#endif

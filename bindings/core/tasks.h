/* Task objects, for the bindings that make or take them. */
#ifndef LULL_BINDINGS_CORE_TASKS_H
#define LULL_BINDINGS_CORE_TASKS_H

#include "bindings/core/object.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/task.h"

extern const ObjectType task_type;
extern const ObjectType group_type;

/* Spawns the values from `first` to the top, which are `[options,] fn, ...`, and pushes the Task.
 */
Task *tasks_spawn(lua_State *L, Group *group, int first);

/* For the ended task at `index`: pushes its results and returns their count, or raises its error,
 * which then counts as awaited. */
int task_push_outcome(lua_State *L, int index);

/* Pushes a list of the live tasks under `group`, which may be NULL, parents first. */
void tasks_push_list(lua_State *L, Group *group);

/* lull.group; and the same with SCOPE_JOBS, for combinators. */
int groups_call(lua_State *L);
int groups_call_for_jobs(lua_State *L);

#endif

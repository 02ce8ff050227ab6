/* Task objects, for the bindings that make or take them. */
#ifndef LULL_BINDINGS_CORE_TASKS_H
#define LULL_BINDINGS_CORE_TASKS_H

#include "bindings/core/object.h"
#include "runtime/group.h"
#include "runtime/task.h"

extern const ObjectType task_type;
extern const ObjectType group_type;

/* Spawns the values from `first` to the top, which are `[options,] fn, ...`, and pushes the Task.
 */
Task *tasks_spawn(lua_State *L, Group *group, int first);

/* Pushes a new group, opened as by group_open. */
Group *groups_push(lua_State *L, Loop *loop, ScopeKind kind);

/* lull.group; and the same with SCOPE_JOBS, for combinators. */
int groups_call(lua_State *L);
int groups_call_for_jobs(lua_State *L);

#endif

/* A group is a block that owns tasks, and is not left until they have ended. */
#ifndef LULL_RUNTIME_SCHEDULER_GROUP_H
#define LULL_RUNTIME_SCHEDULER_GROUP_H

#include "runtime/scheduler/cancel.h"

static inline bool group_is_open(const Group *group) { return group->slot != 0; }

/* Opens the group on top of the stack in the running task, or as the outermost run if there is
 * none. Its body counts as at work until group_end_body. May raise, before any change. */
void group_open(lua_State *L, Loop *loop, ScopeKind kind);
void group_end_body(Group *group);

/* Closes a group that has no children left. Never raises. */
void group_close(Group *group);

/* Pops a failure and cancels the group. The first failure is kept; later ones are printed. */
void group_fail(lua_State *L, Group *group);

/* The run that a task spawned in `scope` belongs to. */
static inline Group *group_enclosing_run(Scope *scope) { return block_around(scope)->run; }

/* For step.c. */
void group_add_child(Group *group, Task *task);
void group_abandon(lua_State *L, Group *group, Group *new_parent);
void group_remove_child(lua_State *L, Group *group, Task *task, bool watched);

#endif

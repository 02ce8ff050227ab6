/* Scopes form a tree, which cancellation flows down. Each task has a scope of its own and a stack
 * of blocks opened inside it (timeout, shield, group); the tasks of a group hang below its block.
 */
#ifndef LULL_RUNTIME_SCHEDULER_SCOPE_H
#define LULL_RUNTIME_SCHEDULER_SCOPE_H

#include "runtime/scheduler/types.h"

static inline bool scope_is_group(const Scope *scope) { return scope->kind >= SCOPE_GROUP; }

static inline Group *group_of_scope(Scope *scope) {
  return CONTAINER_OF(scope, Group, block.scope);
}

/* The block that `scope` is; or for a task's own scope, the task's group. */
static inline Block *block_around(Scope *scope) {
  return CONTAINER_OF(scope->kind == SCOPE_TASK ? scope->parent : scope, Block, scope);
}

void scope_init(Scope *scope, ScopeKind kind, Scope *parent, Task *task);

/* Frees the registry slots of a scope that has ended. */
void scope_release(Loop *loop, Scope *scope);

/* The scope after `scope` in a walk of the tree under `top`, parents first; NULL at the end. With
 * `descend` false it skips what is below `scope`. */
Scope *scope_walk(Scope *scope, const Scope *top, bool descend);

/* Pushes the error that stands for the cancellation of `scope`. May raise. */
void scope_push_cancellation(lua_State *L, Scope *scope);

/* The scope, at or around `scope`, whose cancellation the value at `index` is; or NULL. */
Scope *scope_of_cancellation(lua_State *L, Scope *scope, int index);

/* Raises if the running task may not open another block. */
void block_check_depth(lua_State *L, Task *task);

/* Checks that, and opens a timeout or shield. NULL if memory ran out. */
Block *block_open(lua_State *L, Task *task, ScopeKind kind);

/* Opens `block`, whose memory is the caller's, in the running task. */
void block_enter(lua_State *L, Task *task, Block *block, ScopeKind kind);

/* Leaves the task's innermost block. Never raises. */
void block_leave(Task *task);

#endif

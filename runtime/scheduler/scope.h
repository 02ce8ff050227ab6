/* Scopes form a tree, which cancellation flows down. Each task has a scope of its own and a stack
 * of blocks opened inside it (timeout, shield, group); the tasks of a group hang below its block.
 */
#ifndef LULL_RUNTIME_SCHEDULER_SCOPE_H
#define LULL_RUNTIME_SCHEDULER_SCOPE_H

#include "runtime/scheduler/loop.h"

typedef enum ScopeKind {
  SCOPE_TASK,
  SCOPE_TIMEOUT,
  SCOPE_SHIELD,
  SCOPE_GROUP, /* a child's failure cancels the rest and is raised */
  SCOPE_JOBS,  /* a combinator's group: it sees to its children's failures itself */
  SCOPE_RUN    /* a child's failure is printed, and raised at the end unless it was awaited */
} ScopeKind;

struct Scope {
  Scope *parent;       /* NULL for the outermost run */
  Scope *inner;        /* the block that the same task opened directly inside, or NULL */
  Task *task;          /* NULL for the outermost run */
  Scope *cancelled_by; /* the outermost cancelled scope that reaches this one, or NULL */
  int cancellation;    /* registry slot of this scope's own error, made when first raised; or 0 */
  int failure;         /* registry slot of the real error that is unwinding to it; or 0 */
  unsigned char kind;
  bool cancelled; /* this very scope was */
};

struct Block {
  Scope scope;
  lua_State *thread; /* the coroutine that opened it, which may not yield until it is left */
  Timer timer;
  Block *next_spare;
};

static inline bool scope_is_group(const Scope *scope) { return scope->kind >= SCOPE_GROUP; }

void scope_init(Scope *scope, ScopeKind kind, Scope *parent, Task *task);

/* Frees the registry slots of a scope that has ended. */
void scope_release(Loop *loop, Scope *scope);

/* Marks the scope and wakes what waits under it, as far as the shields. Touches no Lua state, so
 * callbacks may call it. */
void scope_cancel(Scope *scope);

/* The same, through the shields that are open now. */
void scope_cancel_through_shields(Scope *scope);

/* The scope after `scope` in a walk of the tree under `top`, parents first; NULL at the end. With
 * `descend` false it skips what is below `scope`. */
Scope *scope_walk(Scope *scope, const Scope *top, bool descend);

/* Pushes the error that stands for the cancellation of `scope`. May raise. */
void scope_push_cancellation(lua_State *L, Scope *scope);

/* The scope, at or around `scope`, whose cancellation the value at `index` is; or NULL. */
Scope *scope_of_cancellation(lua_State *L, Scope *scope, int index);

/* Opens a timeout or shield in the running task. NULL if memory ran out. */
Block *block_open(lua_State *L, Task *task, ScopeKind kind);

/* Opens `block`, whose memory is the caller's, in the running task. */
void block_enter(lua_State *L, Task *task, Block *block, ScopeKind kind);

/* Cancels the block at `deadline`. False if memory ran out. */
bool block_set_deadline(Block *block, Nanoseconds deadline);

/* Leaves the task's innermost block. Never raises. */
void block_leave(Task *task);

void block_free_spares(Loop *loop);

#endif

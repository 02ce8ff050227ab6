#include "runtime/scheduler/scope.h"

#include <lauxlib.h>
#include <stdlib.h>

#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"

/* A wait resets Lua's own count of nested calls, and unwinding a stack takes Lua time in proportion
 * to its depth at every block. So these two stop a recursion that waits at each level. */
#define MOST_BLOCKS_IN_TASK 10000
#define MOST_BLOCKS_IN_ALL 100000

void scope_init(Scope *scope, ScopeKind kind, Scope *parent, Task *task) {
  bool inherits = parent != NULL && kind != SCOPE_SHIELD;
  *scope = (Scope){.parent = parent,
                   .task = task,
                   .cancelled_by = inherits ? parent->cancelled_by : NULL,
                   .kind = (unsigned char)kind};
}

void scope_release(Loop *loop, Scope *scope) {
  lua_State *L = loop->scratch;
  if (scope->cancellation != 0) luaL_unref(L, LUA_REGISTRYINDEX, scope->cancellation);
  if (scope->failure != 0) luaL_unref(L, LUA_REGISTRYINDEX, scope->failure);
  scope->cancellation = scope->failure = 0;
}

/* The scope of the child of `group` that follows `link` in its list, or NULL. */
static Scope *child_after(Scope *group, const Link *link) {
  if (link->next == &group_of_scope(group)->children) return NULL;
  return &CONTAINER_OF(link->next, Task, sibling)->own_scope;
}

static Scope *first_child(Scope *scope) {
  return scope_is_group(scope) ? child_after(scope, &group_of_scope(scope)->children) : NULL;
}

/* Below a scope comes the block opened inside it, and then its children. */
Scope *scope_walk(Scope *scope, const Scope *top, bool descend) {
  Scope *next = NULL;
  if (descend) next = scope->inner != NULL ? scope->inner : first_child(scope);
  for (; next == NULL && scope != top; scope = scope->parent)
    next = scope->kind == SCOPE_TASK
               ? child_after(scope->parent, &CONTAINER_OF(scope, Task, own_scope)->sibling)
               : first_child(scope->parent);
  return next;
}

static const char *describe_cancellation(const Scope *scope) {
  switch (scope->kind) {
  case SCOPE_TASK: return "the task was cancelled";
  case SCOPE_TIMEOUT: return "cancelled by a deadline";
  case SCOPE_RUN: return "the run was cancelled";
  default: return "the group was cancelled";
  }
}

void scope_push_cancellation(lua_State *L, Scope *scope) {
  if (scope->cancellation == 0) {
    error_object_push(L, "cancelled", "%s", describe_cancellation(scope));
    scope->cancellation = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  lua_rawgeti(L, LUA_REGISTRYINDEX, scope->cancellation);
}

static bool is_cancellation_of(lua_State *L, const Scope *scope, const void *error) {
  if (scope->cancellation == 0) return false;
  lua_rawgeti(L, LUA_REGISTRYINDEX, scope->cancellation);
  bool same = lua_topointer(L, -1) == error;
  lua_pop(L, 1);
  return same;
}

Scope *scope_of_cancellation(lua_State *L, Scope *scope, int index) {
  if (!lua_istable(L, index)) return NULL;
  const void *error = lua_topointer(L, index);
  Scope *likely = scope->cancelled_by; /* spares a deep tree the walk from every task */
  if (likely != NULL && is_cancellation_of(L, likely, error)) return likely;
  while (scope != NULL && !is_cancellation_of(L, scope, error)) scope = scope->parent;
  return scope;
}

void block_check_depth(lua_State *L, Task *task) {
  const Block *outer = block_around(task->scope);
  if (task->scope->kind != SCOPE_TASK && outer->own_depth == MOST_BLOCKS_IN_TASK)
    raise_misuse(L, "stack overflow (more than %d nested scopes in one task)", MOST_BLOCKS_IN_TASK);
  if (outer->depth >= MOST_BLOCKS_IN_ALL)
    raise_misuse(L, "stack overflow (more than %d nested scopes)", MOST_BLOCKS_IN_ALL);
}

void block_enter(lua_State *L, Task *task, Block *block, ScopeKind kind) {
  const Block *outer = block_around(task->scope);
  block->run = kind == SCOPE_RUN ? group_of_scope(&block->scope) : outer->run;
  block->depth = outer->depth + 1;
  block->own_depth = task->scope->kind == SCOPE_TASK ? 1 : outer->own_depth + 1;
  block->notes = 0;
  scope_init(&block->scope, kind, task->scope, task);
  block->thread = L;
  block->timer = (Timer){0};
  task->scope->inner = &block->scope;
  task->scope = &block->scope;
}

Block *block_open(lua_State *L, Task *task, ScopeKind kind) {
  block_check_depth(L, task);
  Block *block = task->loop->spare_blocks;
  if (block != NULL)
    task->loop->spare_blocks = block->next_spare;
  else if ((block = malloc(sizeof *block)) == NULL)
    return NULL;
  block_enter(L, task, block, kind);
  return block;
}

void block_leave(Task *task) {
  Block *block = CONTAINER_OF(task->scope, Block, scope);
  if (block->scope.cancelled_by == &block->scope) task->raises = 0;
  task->scope = block->scope.parent;
  task->scope->inner = NULL;
  timers_stop(&task->loop->timers, &block->timer);
  scope_release(task->loop, &block->scope);
  if (block->notes != 0) luaL_unref(task->loop->scratch, LUA_REGISTRYINDEX, block->notes);
  if (scope_is_group(&block->scope)) return;
  block->next_spare = task->loop->spare_blocks;
  task->loop->spare_blocks = block;
}

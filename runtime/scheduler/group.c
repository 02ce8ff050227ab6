#include "runtime/scheduler/group.h"

#include <lauxlib.h>

#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/wait.h"

void group_open(lua_State *L, Loop *loop, ScopeKind kind) {
  Group *group = lua_touserdata(L, -1);
  if (loop->current != NULL) block_check_depth(L, loop->current);
  list_init(&group->children);
  list_init(&group->unawaited);
  list_init(&group->waiters);
  group->loop = loop;
  group->workers = 1;
  lua_pushvalue(L, -1);
  group->slot = luaL_ref(L, LUA_REGISTRYINDEX);
  if (loop->current != NULL) {
    block_enter(L, loop->current, &group->block, kind);
  } else {
    scope_init(&group->block.scope, kind, NULL, NULL);
    group->block.run = loop->root = group;
  }
}

void group_close(Group *group) {
  if (group == group->loop->root) {
    scope_release(group->loop, &group->block.scope);
    group->loop->root = NULL;
  } else {
    block_leave(group->block.scope.task);
  }
  luaL_unref(group->loop->scratch, LUA_REGISTRYINDEX, group->slot);
  group->slot = 0;
}

/* Once no worker is left, every child is a daemon. */
static void lose_worker(Group *group) {
  if (--group->workers > 0) return;
  for (Link *link = group->children.next; link != &group->children; link = link->next)
    task_cancel(CONTAINER_OF(link, Task, sibling));
}

void group_end_body(Group *group) { lose_worker(group); }

void group_fail(lua_State *L, Group *group) {
  scope_cancel(&group->block.scope);
  lua_rawgeti(L, LUA_REGISTRYINDEX, group->slot);
  if (!group->failed) {
    group->failed = true;
    lua_pushvalue(L, -2);
    lua_setiuservalue(L, -2, GROUP_FAILURE);
  } else {
    lua_getiuservalue(L, -1, GROUP_FAILURE);
    if (!lua_rawequal(L, -1, -3)) failure_print(L, -3, "another error came first, and is raised");
    lua_pop(L, 1);
  }
  lua_pop(L, 2);
}

void group_add_child(Group *group, Task *task) {
  list_append(&group->children, &task->sibling);
  if (!task->daemon)
    group->workers++;
  else if (group->workers == 0)
    task_cancel(task);
}

/* For a scope that has been given another parent. */
static void find_runs(Scope *top) {
  for (Scope *scope = top; scope != NULL; scope = scope_walk(scope, top, true))
    if (scope->kind != SCOPE_TASK && scope->kind != SCOPE_RUN)
      block_around(scope)->run = group_enclosing_run(scope->parent);
}

void group_abandon(lua_State *L, Group *group, Group *new_parent) {
  while (!list_is_empty(&group->children)) {
    Task *task = CONTAINER_OF(group->children.next, Task, sibling);
    list_remove(&task->sibling);
    task->own_scope.parent = &new_parent->block.scope;
    task->own_scope.cancelled_by = NULL;
    find_runs(&task->own_scope);
    scope_cancel_through_shields(&task->own_scope);
    group_add_child(new_parent, task);
  }
  while (!list_is_empty(&group->unawaited))
    task_mark_awaited(L, CONTAINER_OF(group->unawaited.next, Task, sibling));
  group_close(group);
}

static void take_failure(lua_State *L, Group *group, Task *task, bool watched) {
  task_push(L, task);
  lua_getiuservalue(L, -1, TASK_CONTENT);
  if (group->block.scope.kind == SCOPE_GROUP || task == group->main) {
    task->awaited = true;
    group_fail(L, group);
  } else {
    list_append(&group->unawaited, &task->sibling);
    if (!watched) failure_print(L, -1, "nobody is awaiting this task");
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

void group_remove_child(lua_State *L, Group *group, Task *task, bool watched) {
  Scope *scope = &group->block.scope;
  list_remove(&task->sibling);
  if (!task->daemon) lose_worker(group);
  if (list_is_empty(&group->children)) wait_wake_all(&group->waiters, 0);
  if (task->state == TASK_FAILED && scope->kind != SCOPE_JOBS)
    take_failure(L, group, task, watched);
  if (task->state == TASK_CANCELLED && task == group->main) scope_cancel(scope);
}

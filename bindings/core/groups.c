/* lull.group and the methods of a Group. */
#include "bindings/core/arguments.h"
#include "bindings/core/tasks.h"
#include "runtime/base/error_object.h"
#include "runtime/scheduler/cleanup.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/reserve.h"
#include "runtime/scheduler/wait.h"

/* The stack of lull.group: the body's results, or what cut it short, lie above these two. */
enum { HANDLER = 1, GROUP };

/* The group's own failure comes first, then a cancellation from outside. */
static int leave(lua_State *L, Task *task, bool cut_short) {
  Group *group = lua_touserdata(L, GROUP);
  Scope *scope = &group->block.scope;
  bool absorbs = cut_short && scope_of_cancellation(L, scope, -1) == scope;
  group_close(group);
  if (group->failed) {
    lua_settop(L, GROUP);
    lua_getiuservalue(L, GROUP, GROUP_FAILURE);
    failure_raise(L);
  }
  if (!cut_short) {
    if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
    return lua_gettop(L) - GROUP;
  }
  if (!task_is_cancelled(task)) return absorbs ? 0 : lua_error(L);
  scope_push_cancellation(L,
                          task->scope->cancelled_by); /* passed on, so not counted as swallowed */
  cleanup_check(L, task->loop);
  return lua_error(L);
}

static int finish_waiting(lua_State *L, Task *task);

static const WaitKind children_wait = {
    .name = "the tasks of its group", .uninterruptible = true, .finish = finish_waiting};

/* Whoever holds the group may spawn into it until the very moment it is left. */
static int finish_waiting(lua_State *L, Task *task) {
  Group *group = lua_touserdata(L, GROUP);
  if (list_is_empty(&group->children)) return leave(L, task, group->cut_short);
  return wait_on(L, task, &group->waiters, &children_wait, group);
}

/* Leaving a group is a wait even when no child is left; but a combinator has just waited. */
static bool owes_a_turn(Group *group) {
  const Scope *scope = &group->block.scope;
  if (scope->kind == SCOPE_JOBS || !list_is_empty(&group->children)) return false;
  return scope->parent->cancelled_by != NULL || wait_exhausts_budget(group->loop);
}

static void take_error(lua_State *L, Group *group) {
  failure_resolve_scope(L, &group->block.scope);
  if (failure_is_cancellation(L, group->loop, -1)) {
    group->cut_short = true;
    scope_cancel(&group->block.scope);
  } else {
    group_fail(L, group);
  }
}

static int after_body(lua_State *L, int status, lua_KContext context) {
  Group *group = (Group *)context;
  Task *task = group->block.scope.task;
  if (status != LUA_OK && status != LUA_YIELD) {
    if (status == LUA_ERRMEM) reserve_give_up(group->loop);
    take_error(L, group);
  } else if (!lua_checkstack(L, LUA_MINSTACK)) { /* so that waiting cannot fail with it open */
    lua_settop(L, GROUP);
    lua_pushliteral(L, "stack overflow (too many results)");
    group_fail(L, group);
  }
  group_end_body(group);
  if (owes_a_turn(group)) return wait_for_turn(L, task, &children_wait, group);
  return finish_waiting(L, task);
}

static int call_in_group(lua_State *L, ScopeKind kind) {
  argument_callable(L, 1);
  Task *task = wait_check(L);
  lua_pushcfunction(L, failure_scope_handler);
  Group *group = object_new(L, &group_type, sizeof *group, GROUP_VALUES);
  group_open(L, task->loop, kind);
  lua_rotate(L, 1, 2);
  lua_pushvalue(L, GROUP);
  lua_insert(L, GROUP + 2);
  lua_KContext context = (lua_KContext)group;
  int count = lua_gettop(L) - GROUP - 1;
  return after_body(L, lua_pcallk(L, count, LUA_MULTRET, HANDLER, context, after_body), context);
}

int groups_call(lua_State *L) { return call_in_group(L, SCOPE_GROUP); }

int groups_call_for_jobs(lua_State *L) { return call_in_group(L, SCOPE_JOBS); }

static int method_spawn(lua_State *L) {
  Group *group = object_check(L, 1, &group_type);
  if (!group_is_open(group)) error_object_raise(L, "closed", "the group has ended and is closed");
  tasks_spawn(L, group, 2);
  return 1;
}

static int method_cancel(lua_State *L) {
  Group *group = object_check(L, 1, &group_type);
  if (group_is_open(group)) scope_cancel(&group->block.scope);
  return 0;
}

static const luaL_Reg methods[] = {
    {"spawn", method_spawn}, {"cancel", method_cancel}, {NULL, NULL}};
const ObjectType group_type = {.name = "lull.Group", .methods = methods};

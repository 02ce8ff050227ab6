/* lull.task_local. A task's values lie in a table that is never changed, so that the tasks which it
 * spawns can share that table; `with` puts a changed copy in its place for a while. */
#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/cleanup.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/task.h"

/* Its one user value is the default. */
static const ObjectType variable_type;

/* Stands in a table of values for a nil that was given to `with`. */
static char nil_value;

/* The stack of `with`. The first two give way to the former values and the message handler. */
enum { VARIABLE = 1, VALUE, FUNCTION, FORMER = VARIABLE, HANDLER = VALUE };

static int method_get(lua_State *L) {
  object_check(L, VARIABLE, &variable_type);
  task_push_locals(L, loop_of(L));
  lua_pushvalue(L, VARIABLE);
  if (lua_isnil(L, -2) || lua_rawget(L, -2) == LUA_TNIL) lua_getiuservalue(L, VARIABLE, 1);
  if (lua_touserdata(L, -1) == &nil_value) lua_pushnil(L);
  return 1;
}

/* Pushes the present values, and then a copy of them in which the variable has its new value. */
static void push_changed_values(lua_State *L) {
  task_push_locals(L, loop_of(L));
  int former = lua_gettop(L);
  lua_newtable(L);
  for (lua_pushnil(L); lua_istable(L, former) && lua_next(L, former); lua_rawset(L, former + 1)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  lua_settop(L, former + 1);
  lua_pushvalue(L, VARIABLE);
  if (lua_isnil(L, VALUE))
    lua_pushlightuserdata(L, &nil_value);
  else
    lua_pushvalue(L, VALUE);
  lua_rawset(L, -3);
}

static int after_call(lua_State *L, int status, lua_KContext context) {
  Task *task = (Task *)context;
  bool has_failed = status != LUA_OK && status != LUA_YIELD;
  if (task != NULL && has_failed) failure_resolve_scope(L, task->scope);
  if (task != NULL) block_leave(task);
  luaL_checkstack(L, 2, "too many results");
  lua_pushvalue(L, FORMER);
  task_set_locals(L, loop_of(L));
  if (!has_failed) return lua_gettop(L) - HANDLER;
  cleanup_check(L, loop_of(L));
  failure_raise(L);
}

/* In a task the call is a block, so that a coroutine cannot yield out of it and leave the value set
 * for whoever resumed it. */
static int method_with(lua_State *L) {
  object_check(L, VARIABLE, &variable_type);
  argument_callable(L, FUNCTION);
  Loop *loop = loop_of(L);
  Task *task = loop_current(loop);
  push_changed_values(L);
  if (task != NULL && block_open(L, task, SCOPE_VALUE) == NULL) raise_out_of_memory(L);
  task_set_locals(L, loop);
  lua_replace(L, FORMER);
  lua_pushcfunction(L, failure_scope_handler);
  lua_replace(L, HANDLER);
  lua_KFunction after = task != NULL && hook_running(loop) == L ? after_call : NULL;
  lua_KContext context = (lua_KContext)task;
  int count = lua_gettop(L) - FUNCTION;
  return after_call(L, lua_pcallk(L, count, LUA_MULTRET, HANDLER, context, after), context);
}

static const luaL_Reg methods[] = {{"get", method_get}, {"with", method_with}, {NULL, NULL}};
static const ObjectType variable_type = {.name = "lull.TaskLocal", .methods = methods};

static int new_variable(lua_State *L) {
  lua_settop(L, 1);
  object_new(L, &variable_type, sizeof(const ObjectType *), 1);
  lua_insert(L, 1);
  lua_setiuservalue(L, 1, 1);
  return 1;
}

void register_task_local(lua_State *L) {
  static const luaL_Reg functions[] = {{"task_local", new_variable}, {NULL, NULL}};
  functions_register(L, functions);
}

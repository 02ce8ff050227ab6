/* lull.timeout, lull.within, lull.shield, lull.defer, lull.try and lull.kind. */
#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/cancel.h"
#include "runtime/scheduler/cleanup.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/wait.h"

/* The stack of a block: its function, and then the results, lie above these two. */
enum { SECONDS = 1, HANDLER };

static bool succeeded(int status) { return status == LUA_OK || status == LUA_YIELD; }

/* Returns true if the block's function returned, and false if its own deadline cancelled it, with
 * the notes on its waits or nil on top. Raises any other error. */
static bool leave_block(lua_State *L, int status, Task *task) {
  Scope *scope = task->scope;
  if (succeeded(status)) {
    block_leave(task);
    return true;
  }
  failure_resolve_scope(L, scope);
  bool timed_out = scope_of_cancellation(L, scope, -1) == scope;
  if (timed_out && block_around(scope)->notes != 0)
    lua_rawgeti(L, LUA_REGISTRYINDEX, block_around(scope)->notes);
  else if (timed_out)
    lua_pushnil(L);
  block_leave(task);
  if (!timed_out) cleanup_check(L, task->loop);
  if (!timed_out) failure_raise(L);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return false;
}

static int after_block(lua_State *L, int status, lua_KContext context) {
  if (leave_block(L, status, (Task *)context)) return lua_gettop(L) - HANDLER;
  error_object_push(L, "timeout", "timeout after %s s", lua_tostring(L, SECONDS));
  lua_insert(L, -2);
  failure_explain(L);
  failure_raise(L);
}

/* The answer takes the place of the two values below the results, which may fill the stack. */
static int after_within(lua_State *L, int status, lua_KContext context) {
  bool in_time = leave_block(L, status, (Task *)context);
  if (!in_time) lua_settop(L, HANDLER);
  lua_remove(L, HANDLER);
  lua_pushboolean(L, in_time);
  lua_replace(L, SECONDS);
  return lua_gettop(L);
}

static Block *open_block(lua_State *L, Task *task, ScopeKind kind) {
  Block *block = block_open(L, task, kind);
  if (block == NULL) raise_out_of_memory(L);
  return block;
}

/* Calls the function at index 2, in the block that was just opened. */
static int call_in_block(lua_State *L, Task *task, lua_KFunction finish) {
  lua_KContext context = (lua_KContext)task;
  int count = lua_gettop(L) - 2;
  lua_pushcfunction(L, failure_scope_handler);
  lua_insert(L, HANDLER);
  /* Only Lua itself can refuse a yield out of a coroutine that lull did not resume. */
  lua_KFunction after = hook_running(task->loop) == L ? finish : NULL;
  return finish(L, lua_pcallk(L, count, LUA_MULTRET, HANDLER, context, after), context);
}

static int call_with_deadline(lua_State *L, lua_KFunction finish) {
  Nanoseconds duration = lua_isnil(L, SECONDS) ? NEVER : argument_duration(L, SECONDS);
  argument_callable(L, 2);
  Loop *loop = loop_of(L);
  Task *task = loop_current(loop);
  if (task == NULL) wait_refuse(L, loop, function_name(L));
  Block *block = open_block(L, task, SCOPE_TIMEOUT);
  if (duration == 0) {
    scope_cancel(&block->scope);
  } else if (!block_set_deadline(block, loop_deadline(loop, duration))) {
    block_leave(task);
    raise_out_of_memory(L);
  }
  return call_in_block(L, task, finish);
}

static int timeout(lua_State *L) { return call_with_deadline(L, after_block); }

static int within(lua_State *L) { return call_with_deadline(L, after_within); }

/* Outside a task there is nothing to be shielded from. */
static int shield(lua_State *L) {
  argument_callable(L, 1);
  Task *task = loop_current(loop_of(L));
  if (task == NULL) return function_call(L);
  open_block(L, task, SCOPE_SHIELD);
  lua_pushnil(L);
  lua_insert(L, SECONDS);
  return call_in_block(L, task, after_block);
}

/* The one user value is the function, until it has been called. */
typedef struct Deferred {
  const ObjectType *type;
  Site site;
} Deferred;

static const ObjectType deferred_type;

static int close_deferred(lua_State *L) {
  object_check(L, 1, &deferred_type);
  if (lua_getiuservalue(L, 1, 1) == LUA_TNIL) return 0;
  lua_pushnil(L);
  lua_setiuservalue(L, 1, 1);
  lua_replace(L, 1);
  lua_settop(L, 1);
  return shield(L);
}

static int finalize_deferred(lua_State *L) {
  const Deferred *deferred = lua_touserdata(L, 1);
  if (lua_getiuservalue(L, 1, 1) == LUA_TNIL || deferred->site.line == 0) return 0;
  cleanup_warn(
      L, loop_of(L), &deferred->site,
      "this lull.defer was never closed, so its function never ran"
      "\n  write `local _ <close> = lull.defer(...)`, and close any coroutine or generator "
      "that holds it");
  return 0;
}

static const luaL_Reg deferred_metamethods[] = {
    {"__close", close_deferred}, {"__gc", finalize_deferred}, {NULL, NULL}};
static const ObjectType deferred_type = {.name = "lull.Deferred",
                                         .metamethods = deferred_metamethods};

static int defer(lua_State *L) {
  argument_callable(L, 1);
  Deferred *deferred = object_new(L, &deferred_type, sizeof *deferred, 1);
  cleanup_find_site(L, &deferred->site);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

/* The stack holds the message handler, `true`, and the results or the error. */
static int after_try(lua_State *L, int status, lua_KContext context) {
  (void)context;
  if (succeeded(status)) return lua_gettop(L) - 1;
  cleanup_check(L, loop_of(L));
  if (failure_is_cancellation(L, loop_of(L), -1)) return lua_error(L);
  failure_resolve(L, 1);
  lua_pushboolean(L, false);
  failure_push_error(L, -2);
  return 2;
}

static int try_call(lua_State *L) {
  if (lua_isnone(L, 1)) argument_error(L, 1, "value expected");
  int count = lua_gettop(L) - 1;
  failure_push_handler(L, false);
  lua_pushboolean(L, true);
  lua_rotate(L, 1, 2);
  return after_try(L, lua_pcallk(L, count, LUA_MULTRET, 1, 0, after_try), 0);
}

static int kind(lua_State *L) {
  if (error_object_is(L, 1))
    lua_getfield(L, 1, "kind");
  else
    lua_pushnil(L);
  return 1;
}

void register_scopes(lua_State *L) {
  static const luaL_Reg functions[] = {{"timeout", timeout}, {"within", within}, {"shield", shield},
                                       {"defer", defer},     {"try", try_call},  {"kind", kind},
                                       {NULL, NULL}};
  functions_register(L, functions);
}

/* "native.failure": lets lull's Lua code hold an error together with the stack at which it was
 * raised, and later raise or print it as if it had never been caught. */
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "runtime/base/error_object.h"
#include "runtime/scheduler/cleanup.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/task.h"

/* The stack holds the message handler, `true`, and the results or the error. */
static int after_catch(lua_State *L, int status, lua_KContext context) {
  (void)context;
  if (status == LUA_OK || status == LUA_YIELD) return lua_gettop(L) - 1;
  cleanup_check(L, loop_of(L));
  if (failure_is_cancellation(L, loop_of(L), -1)) return lua_error(L);
  failure_resolve(L, 1);
  lua_pushboolean(L, false);
  lua_insert(L, -2);
  return 2;
}

/* catch(fn, ...) is lull.try, but gives a failure in place of the error. */
static int catch_failure(lua_State *L) {
  int count = lua_gettop(L) - 1;
  failure_push_handler(L, true);
  lua_pushboolean(L, true);
  lua_rotate(L, 1, 2);
  return after_catch(L, lua_pcallk(L, count, LUA_MULTRET, 1, 0, after_catch), 0);
}

static int get_error(lua_State *L) {
  failure_push_error(L, 1);
  return 1;
}

static int raise_again(lua_State *L) {
  lua_settop(L, 1);
  failure_raise(L);
}

/* All that a report of it would say. */
static int describe(lua_State *L) {
  failure_push_text(L, 1, NULL);
  return 1;
}

/* Whether the running task's next wait would raise a cancellation. */
static int is_cancelled(lua_State *L) {
  const Task *task = loop_current(loop_of(L));
  lua_pushboolean(L, task != NULL && task_is_cancelled(task));
  return 1;
}

/* report(failure, remark), where the remark says why it is reported and not raised. */
static int report_failure(lua_State *L) {
  failure_print(L, 1, luaL_checkstring(L, 2));
  return 0;
}

/* raise_closed(message) raises an error of the kind "closed". */
static int raise_closed(lua_State *L) {
  error_object_raise(L, "closed", "%s", luaL_checkstring(L, 1));
}

int open_failure(lua_State *L) {
  static const luaL_Reg functions[] = {{"catch", catch_failure},       {"error", get_error},
                                       {"raise", raise_again},         {"describe", describe},
                                       {"is_cancelled", is_cancelled}, {"report", report_failure},
                                       {"raise_closed", raise_closed}, {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  return 1;
}

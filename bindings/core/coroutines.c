/* The coroutine library, as it is once lull is loaded. To it, the top of a task is a main thread.
 */
#include <lualib.h>

#include "bindings/core/object.h"
#include "bindings/core/overrides.h"
#include "bindings/core/resume.h"
#include "runtime/scheduler/cleanup.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/resume_guard.h"
#include "runtime/scheduler/task.h"

static lua_State *check_thread(lua_State *L) {
  luaL_argexpected(L, lua_isthread(L, 1), 1, "thread");
  return lua_tothread(L, 1);
}

static const char *obstacle_in_status(lua_State *L, lua_State *thread) {
  const char *status = resume_status(L, thread);
  if (*status == 's') return NULL;
  return *status == 'd' ? "cannot resume dead coroutine" : "cannot resume non-suspended coroutine";
}

/* Moves the top `count` values to `thread`; or returns why it cannot be resumed with them. */
static inline const char *pass_arguments(lua_State *L, const Loop *loop, lua_State *thread,
                                         int count) {
  if (lua_status(thread) != LUA_YIELD || lua_touserdata(thread, 1) == loop) {
    const char *obstacle = obstacle_in_status(L, thread);
    if (obstacle != NULL) return obstacle;
  }
  if (count == 0) return NULL;
  if (!lua_checkstack(thread, count)) return "too many arguments to resume";
  lua_xmove(L, thread, count);
  return NULL;
}

static bool has_failed(lua_State *thread) {
  return lua_status(thread) != LUA_OK && lua_status(thread) != LUA_YIELD;
}

/* Lua's own coroutine.close, whatever a script has done to the library. */
static void push_close(lua_State *L) {
  static const char close_key = 0;
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &close_key) != LUA_TNIL) return;
  luaopen_coroutine(L);
  lua_getfield(L, -1, "close");
  lua_replace(L, -3);
  lua_pop(L, 1);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &close_key);
}

/* Calls the `close` on top with the suspended or dead coroutine at `index`, and leaves its two
 * results. The hook follows into the `<close>` handlers, so that they too can be interrupted. */
static void call_close(lua_State *L, int index) {
  Loop *loop = loop_of(L);
  lua_State *outer = hook_running(loop);
  lua_pushvalue(L, index);
  hook_follow(loop, lua_tothread(L, index));
  int status = lua_pcall(L, 1, 2, 0);
  hook_follow(loop, outer);
  if (status != LUA_OK) lua_error(L);
}

/* Closes the failed coroutine at `index`. A bare one has `<close>` handlers pending, whose error
 * replaces the one on top. Since Lua 5.4.6, lua_resetthread would run them with a count of C calls
 * that starts again from zero, and so let them overflow the C stack. */
static void unwind(lua_State *L, int index) {
  push_close(L);
  call_close(L, index);
  lua_replace(L, -3);
  lua_pop(L, 1);
}

static int return_refusal(lua_State *L, const char *message) {
  lua_pushboolean(L, false);
  lua_pushstring(L, message);
  return 2;
}

static int finish_resume(lua_State *L, lua_State *thread, int status, int results) {
  bool succeeded = status == LUA_OK || status == LUA_YIELD;
  lua_pushboolean(L, succeeded);
  if (succeeded)
    return resume_take_results(L, thread, results)
               ? results + 1
               : return_refusal(L, "too many results to resume");
  lua_xmove(thread, L, 1);
  if (!has_failed(thread) || !failure_is_cancellation(L, loop_of(L), -1)) return 2;
  unwind(L, 1);
  cleanup_check(L, loop_of(L));
  return lua_error(L);
}

static int resume(lua_State *L) {
  static const Resumer resumer = {finish_resume};
  lua_State *thread = check_thread(L);
  int count = lua_gettop(L) - 1;
  Loop *loop = loop_of(L);
  const char *refusal = pass_arguments(L, loop, thread, count);
  if (refusal != NULL) return return_refusal(L, refusal);
  return resume_thread(L, loop, thread, count, &resumer);
}

/* As Lua's own does, it puts the caller's position before an error that is a string. */
static int finish_wrapped(lua_State *L, lua_State *thread, int status, int results) {
  if (status == LUA_OK || status == LUA_YIELD)
    return resume_take_results(L, thread, results) ? results
                                                   : luaL_error(L, "too many results to resume");
  resume_take_failure(L, thread);
  if (has_failed(thread)) unwind(L, lua_upvalueindex(3));
  if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  failure_continue(L);
  cleanup_check(L, loop_of(L));
  failure_raise(L);
}

static int resume_wrapped(lua_State *L) {
  static const Resumer resumer = {finish_wrapped};
  lua_State *thread = lua_tothread(L, lua_upvalueindex(3));
  int count = lua_gettop(L);
  Loop *loop = loop_of(L);
  const char *refusal = pass_arguments(L, loop, thread, count);
  if (refusal != NULL) return luaL_error(L, "%s", refusal);
  return resume_thread(L, loop, thread, count, &resumer);
}

/* A coverage tool that was loaded before lull has wrapped the function that this one replaces, to
 * set its hook in each coroutine. */
static int create(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  resume_new_thread(L, 1, loop_root(loop_of(L)) != NULL ? THREAD_COROUTINE : THREAD_BARE);
  if (!lua_iscfunction(L, lua_upvalueindex(3))) hook_pass_on(L, loop_of(L));
  return 1;
}

static int wrap(lua_State *L) {
  create(L);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_pushvalue(L, -3);
  lua_pushcclosure(L, resume_wrapped, 3); /* as function_push would, but faster */
  return 1;
}

static int status(lua_State *L) {
  lua_pushstring(L, resume_status(L, check_thread(L)));
  return 1;
}

static int close_thread(lua_State *L) {
  if (resume_guard_is_set(check_thread(L), loop_of(L)))
    return luaL_error(L, "cannot close a normal coroutine: its task is waiting inside it");
  char status = *resume_status(L, lua_tothread(L, 1));
  if (status != 's' && status != 'd') return overrides_call_original(L); /* which raises */
  lua_pushvalue(L, lua_upvalueindex(3));
  call_close(L, 1);
  if (!lua_toboolean(L, -2)) return 2;
  lua_pop(L, 1);
  return 1;
}

static bool is_top_of_task(lua_State *L, const lua_State *thread) {
  const Task *task = loop_current(loop_of(L));
  return task != NULL && task->thread == thread;
}

/* A task's coroutine that a script may hold is never given to another task. */
static int running(lua_State *L) {
  bool is_top = is_top_of_task(L, L);
  if (is_top) loop_current(loop_of(L))->exposed = true;
  lua_pushboolean(L, lua_pushthread(L) || is_top);
  return 2;
}

static int is_yieldable(lua_State *L) {
  lua_State *thread = lua_isnone(L, 1) ? L : check_thread(L);
  lua_pushboolean(L, lua_isyieldable(thread) && !is_top_of_task(L, thread));
  return 1;
}

const luaL_Reg coroutine_overrides[] = {{"create", create},
                                        {"resume", resume},
                                        {"wrap", wrap},
                                        {"status", status},
                                        {"close", close_thread},
                                        {"running", running},
                                        {"isyieldable", is_yieldable},
                                        {NULL, NULL}};

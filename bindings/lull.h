/* lull for C programs that embed Lua 5.4.
 *
 * Each Lua state has a loop of its own. Every function here but lull_complete must be called on the
 * thread that uses the state, and none but lull_wait raises a Lua error. */
#ifndef LULL_H
#define LULL_H

#include <lua.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LULL_API __attribute__((visibility("default")))

struct uv_loop_s;

/* The module's opener, for `luaL_requiref(L, "lull", luaopen_lull, 0)` after luaL_openlibs. From
 * then on, a script may call `lull.run`, which returns when its tasks have ended. */
LULL_API int luaopen_lull(lua_State *L);

/* A run that the host drives: lull_start, then lull_step or lull_attach, then lull_finish. */

/* A flag for lull_start. The host itself wakes tasks, by calling Lua between steps (to resolve a
 * future, say), so tasks that all wait for each other are not taken for a deadlock. */
#define LULL_HOST_WAKES_TASKS 1

/* Pops `count` values, which are the arguments of `lull.run`, and begins that run. No task runs
 * yet. Returns LUA_OK, or another status with the error pushed. */
LULL_API int lull_start(lua_State *L, int count, int flags);

/* Takes one turn of the loop, and never sleeps. Returns 0 once every task has ended. */
LULL_API int lull_step(lua_State *L);

/* The next step is due when this descriptor is readable, or after lull_timeout milliseconds, where
 * -1 is never. Ask for the timeout anew before each sleep. The descriptor is -1 without a run. */
LULL_API int lull_descriptor(lua_State *L);
LULL_API int lull_timeout(lua_State *L);

/* Has the host's libuv loop take the steps. That loop stays alive until the tasks have ended, and
 * then calls `ended`, which may call lull_finish. Returns 0 or a libuv error. */
LULL_API int lull_attach(lua_State *L, struct uv_loop_s *loop, void (*ended)(void *data),
                         void *data);

/* Cancels every task. Their cleanup takes further steps. */
LULL_API void lull_cancel(lua_State *L);

/* Ends a run whose tasks have ended, in the manner of lua_pcall: returns LUA_OK with the results of
 * the main task pushed, or another status with the error pushed. */
LULL_API int lull_finish(lua_State *L);

/* The status that `lull.exit`, SIGINT or SIGTERM asked for in the last run, or -1. Such a run
 * finishes with a "cancelled" error, and exiting is left to the host. */
LULL_API int lull_exit_status(lua_State *L);

/* A C function that suspends its task. */

typedef struct lull_Call lull_Call;

typedef struct lull_Operation {
  /* The function's name, for error messages. */
  const char *name;
  /* Reads the Lua arguments, sets the work going, and returns the `data` for the callbacks below.
   * It may raise until it has passed `call` on, and not afterwards. */
  void *(*start)(lua_State *L, lull_Call *call);
  /* Runs in the task once lull_complete has woken it, even if it was cancelled since. Returns as a
   * lua_CFunction does, and may raise. NULL returns nothing. */
  int (*finish)(lua_State *L, void *data);
  /* Optional. The task was cancelled, and has not waited: `finish` will not run. It must not use
   * the Lua state. The work must still call lull_complete, and may have just done so. */
  void (*cancel)(void *data);
  /* Optional. Runs last, once. If the Lua state has been closed, that is inside lull_complete. */
  void (*release)(void *data);
} lull_Operation;

/* The whole body of such a function is `return lull_wait(L, &operation);`. It may be entered more
 * than once for one call, but `start` runs once. `operation` must outlive the call. */
LULL_API int lull_wait(lua_State *L, const lull_Operation *operation);

/* Says that the work is done. Call it exactly once for each `start` that returned, from any thread,
 * even after the Lua state has been closed. */
LULL_API void lull_complete(lull_Call *call);

#ifdef __cplusplus
}
#endif

#endif

/* Resuming a coroutine from Lua, so that a wait inside it suspends the whole task. */
#ifndef LULL_BINDINGS_CORE_RESUME_H
#define LULL_BINDINGS_CORE_RESUME_H

#include "runtime/scheduler/loop.h"

/* `finish` runs once the coroutine has yielded `results` values, returned them, or failed, and
 * returns as the resuming function would. It finds that function's stack as it was left. */
typedef struct Resumer {
  int (*finish)(lua_State *L, lua_State *thread, int status, int results);
} Resumer;

/* The body of all but a bare coroutine runs in a protected call. So an error unwinds it at once,
 * and its `<close>` handlers may wait. */
typedef enum ThreadKind { THREAD_BARE, THREAD_COROUTINE, THREAD_GENERATOR } ThreadKind;

/* Pushes a coroutine for the function at `index`. */
lua_State *resume_new_thread(lua_State *L, int index, ThreadKind kind);

/* Whether `level` of `thread` is the frame that makes that protected call. */
bool resume_is_protector(lua_State *thread, int level);

/* "running", "suspended", "normal" or "dead", as `L` sees it. */
const char *resume_status(lua_State *L, lua_State *thread);

/* Resumes a suspended coroutine with the `count` values on its stack. The caller's stack or
 * upvalues must keep it alive. Call it as `return resume_thread(...)`. */
int resume_thread(lua_State *L, Loop *loop, lua_State *thread, int count, const Resumer *resumer);

/* Moves a coroutine's results to `L`, which holds a few values at most. False, with them dropped,
 * if they do not fit. */
static inline bool resume_take_results(lua_State *L, lua_State *thread, int results) {
  bool fit = results < LUA_MINSTACK / 2 || lua_checkstack(L, results + 1);
  if (fit)
    lua_xmove(thread, L, results);
  else
    lua_pop(thread, results);
  return fit;
}

/* Pushes the failure of a coroutine that has just failed, and then its error. */
void resume_take_failure(lua_State *L, lua_State *thread);

#endif

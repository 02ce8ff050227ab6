/* Resuming a coroutine from Lua, so that a wait inside it suspends the whole task. */
#ifndef LULL_BINDINGS_CORE_RESUME_H
#define LULL_BINDINGS_CORE_RESUME_H

#include "runtime/scheduler/loop.h"

/* The stack of a function that resumes: the coroutine, and whatever object it belongs to. */
enum { RESUME_THREAD = 1, RESUME_OWNER };

/* `finish` runs once the coroutine has yielded `results` values, returned them, or failed, and
 * returns as the resuming function would. */
typedef struct Resumer {
  int (*finish)(lua_State *L, lua_State *thread, int status, int results);
} Resumer;

/* Pushes a coroutine for the function at `index`. If `protect`, an error unwinds it at once, and
 * its `<close>` handlers may wait. */
lua_State *resume_new_thread(lua_State *L, int index, bool protect);

/* "running", "suspended", "normal" or "dead", as `L` sees it. */
const char *resume_status(lua_State *L, lua_State *thread);

/* Resumes a suspended coroutine with the `count` values on its stack. Call it as
 * `return resume_thread(...)`. */
int resume_thread(lua_State *L, int count, const Resumer *resumer);

/* Moves a coroutine's results to `L`. False, with them dropped, if they do not fit. */
bool resume_take_results(lua_State *L, lua_State *thread, int results);

/* Pushes the failure of a coroutine that has just failed, and then its error. */
void resume_take_failure(lua_State *L, lua_State *thread);

#endif

/* What `close` and `__close` have in common, for a handle whose closing takes time. */
#ifndef LULL_BINDINGS_IO_HANDLE_H
#define LULL_BINDINGS_IO_HANDLE_H

#include "runtime/scheduler/wait.h"

/* The task that is to wait until the handle has closed. NULL in a cancelled scope, where nothing
 * can wait, and when an error, the second argument of `__close`, is unwinding. */
static inline Task *handle_closer(lua_State *L) {
  Loop *loop = loop_of(L);
  if (!lua_isnoneornil(L, 2) || !wait_is_possible(L, loop)) return NULL;
  return task_is_cancelled(loop_current(loop)) ? NULL : loop_current(loop);
}

/* Returns what `close` does. It serves as the `finish` of a wait. */
static inline int handle_closed(lua_State *L, Task *task) {
  (void)task;
  lua_pushboolean(L, true);
  return 1;
}

#endif

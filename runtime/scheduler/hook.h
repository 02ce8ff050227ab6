/* Raising an error inside a coroutine that has yielded. Lua has no call for that, and resetting the
 * coroutine would keep its `<close>` handlers from waiting. */
#ifndef LULL_RUNTIME_SCHEDULER_HOOK_H
#define LULL_RUNTIME_SCHEDULER_HOOK_H

#include "runtime/scheduler/loop.h"

/* Has `raise` run in place of the return from the yield. `thread` must be resumed next. */
void interject(Loop *loop, lua_State *thread, void (*raise)(lua_State *L));

#endif

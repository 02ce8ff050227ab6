/* Finds the `<close>` variables of a suspended coroutine, without running anything. */
#ifndef LULL_BINDINGS_CORE_PENDING_CLOSE_H
#define LULL_BINDINGS_CORE_PENDING_CLOSE_H

#include <lua.h>

/* The name of the innermost such variable in the user's code, with "Sl" of its frame; or NULL.
 * Values with a finalizer are passed over, since the collector sees to them. */
const char *pending_close_find(lua_State *L, lua_State *thread, lua_Debug *frame);

#endif

/* The functions of Lua's own library that wait for another process or a person. */
#ifndef LULL_BINDINGS_CORE_BLOCKING_CALLS_H
#define LULL_BINDINGS_CORE_BLOCKING_CALLS_H

#include <lua.h>

/* Replaces them by ones that act the same, and tell the stall report their line first. Also
 * replaces `debug.gethook`, by one that does not show the hook with which the report samples. */
void blocking_calls_install(lua_State *L);

#endif

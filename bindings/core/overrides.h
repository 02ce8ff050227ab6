/* The standard functions that lull replaces, so that ordinary Lua works inside a task. */
#ifndef LULL_BINDINGS_CORE_OVERRIDES_H
#define LULL_BINDINGS_CORE_OVERRIDES_H

#include <lauxlib.h>

extern const luaL_Reg coroutine_overrides[], debug_overrides[];

/* Replaces functions in whichever of the base library, `coroutine`, `debug` and `os` the state has
 * opened. Each gets the function it replaces as its third upvalue. */
void overrides_install(lua_State *L);

/* In a replacement: does what the replaced function would, on the present stack. */
int overrides_call_original(lua_State *L);

#endif

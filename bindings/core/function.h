/* C functions as Lua sees them. */
#ifndef LULL_BINDINGS_CORE_FUNCTION_H
#define LULL_BINDINGS_CORE_FUNCTION_H

#include <lauxlib.h>

/* Pushes `function` with the upvalues that every function of lull has: the loop (see loop_of) and
 * its own name. Above those come `extra` upvalues, popped from the stack. */
void function_push(lua_State *L, const char *name, lua_CFunction function, int extra);

/* Sets each of `functions`, made in that way, in the table on top of the stack. */
void functions_register(lua_State *L, const luaL_Reg *functions);

/* A C function that calls its first argument with the rest, and returns the results. The callee
 * may wait, has no Lua caller to blame, and counts towards Lua's limit on C calls. */
int function_call(lua_State *L);

/* The name of the running function. */
static inline const char *function_name(lua_State *L) {
  return lua_tostring(L, lua_upvalueindex(2));
}

#endif

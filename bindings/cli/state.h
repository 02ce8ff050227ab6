/* The command's Lua state, with the allocator and collector that suit many short-lived tasks. */
#ifndef LULL_BINDINGS_CLI_STATE_H
#define LULL_BINDINGS_CLI_STATE_H

#include <lua.h>

/* As luaL_newstate: no library is open, and NULL means that memory ran out. */
lua_State *state_open(void);

/* Closes the state, and exits. */
_Noreturn void state_close(lua_State *L, int status);

#endif

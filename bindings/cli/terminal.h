/* The line editor as an object for the REPL's Lua code: see bindings/lull/repl/input.lua. */
#ifndef LULL_BINDINGS_CLI_TERMINAL_H
#define LULL_BINDINGS_CLI_TERMINAL_H

#include <lua.h>

/* A Lua function: returns the terminal, or raises an error that says why there is none. */
int terminal_open(lua_State *L);

#endif

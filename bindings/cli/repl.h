/* The REPL, which is written in Lua: bindings/lull/repl. */
#ifndef LULL_BINDINGS_CLI_REPL_H
#define LULL_BINDINGS_CLI_REPL_H

#include <lua.h>

/* Pushes the function that holds a session, to be called in the main task, and its one argument. */
void repl_push(lua_State *L);

#endif

/* The REPL, which is written in Lua: bindings/lull/repl. */
#ifndef LULL_BINDINGS_CLI_REPL_H
#define LULL_BINDINGS_CLI_REPL_H

#include <lua.h>

/* Pushes the function that holds a session, to be called in the main task, and its one argument. */
void repl_push(lua_State *L);

/* Pushes the main function of `--attach`, and its arguments. */
void repl_push_attach(lua_State *L, const char *path);

/* Opens the socket of `--console`, or says why it cannot and exits. Pushes a function for the main
 * task, which starts the console and then calls its arguments. */
void repl_open_console(lua_State *L, const char *path);

#endif

/* What `--console` and `--attach` need beyond lull's public calls: see bindings/lull/repl. */
#ifndef LULL_BINDINGS_CLI_CONSOLE_H
#define LULL_BINDINGS_CLI_CONSOLE_H

#include <lua.h>

/* Adds the functions to the table on top of the stack. */
void console_register(lua_State *L);

#endif

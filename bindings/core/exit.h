/* The ways in which a script ends the process. */
#ifndef LULL_BINDINGS_CORE_EXIT_H
#define LULL_BINDINGS_CORE_EXIT_H

#include <lua.h>
#include <stdbool.h>

_Noreturn void exit_process(lua_State *L, int status, bool close_state);

/* os.exit and lull.exit. */
int exit_at_once(lua_State *L);
int exit_after_cleanup(lua_State *L);

#endif

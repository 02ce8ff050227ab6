/* A `require` across which a task can wait. It is otherwise Lua's own. */
#ifndef LULL_BINDINGS_CORE_REQUIRE_H
#define LULL_BINDINGS_CORE_REQUIRE_H

#include <lua.h>

/* Replaces the global, if the state has one. May raise. */
void require_install(lua_State *L);

#endif

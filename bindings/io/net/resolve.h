/* Looking up names. */
#ifndef LULL_BINDINGS_IO_NET_RESOLVE_H
#define LULL_BINDINGS_IO_NET_RESOLVE_H

#include <lua.h>

/* resolve(host), by the system's resolver. */
int net_resolve(lua_State *L);

#endif

#ifndef LULL_BINDINGS_IO_NET_NET_H
#define LULL_BINDINGS_IO_NET_NET_H

#include <lua.h>

/* resolve(host), by the system's resolver. */
int net_resolve(lua_State *L);

#endif

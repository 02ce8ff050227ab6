/* Looking up names. */
#ifndef LULL_BINDINGS_IO_NET_RESOLVE_H
#define LULL_BINDINGS_IO_NET_RESOLVE_H

#include <lua.h>

/* DNS has no longer name, and libuv 1.44 would cut one short and look up what is left. */
#define LONGEST_NAME 254

/* resolve(host), by the system's resolver. */
int net_resolve(lua_State *L);

#endif

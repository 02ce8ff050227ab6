/* The system's network. */
#ifndef LULL_BINDINGS_IO_NET_SYSTEM_H
#define LULL_BINDINGS_IO_NET_SYSTEM_H

#include "bindings/io/net/network.h"

/* The network for a new socket: the system's, unless the run is simulated. May raise. Call
 * it before making the object that will own the socket, so that the object is finalized first. */
Network *network_of(lua_State *L);

#endif

/* UDP sockets. Hosts are in digits here. */
#ifndef LULL_BINDINGS_IO_NET_UDP_H
#define LULL_BINDINGS_IO_NET_UDP_H

#include "bindings/core/object.h"

extern const ObjectType udp_type;

/* udp(host, port) */
int udp_open(lua_State *L);

/* send(udp, data, host, port) */
int udp_send(lua_State *L);

#endif

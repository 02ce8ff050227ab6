/* The functions of "native.net", which bindings/lull/net.lua calls with checked arguments. A place
 * is a host in digits and a port, or a path and nil. */
#ifndef LULL_BINDINGS_IO_NET_NET_H
#define LULL_BINDINGS_IO_NET_NET_H

#include "bindings/core/object.h"

extern const ObjectType udp_type;

/* resolve(host) */
int net_resolve(lua_State *L);

/* listen(place..., tls_settings or nil) */
int net_listen(lua_State *L);

/* udp(host, port) */
int net_udp(lua_State *L);

/* send(udp, data, host, port) */
int net_send(lua_State *L);

/* Pushes the port of the object at index 1 if the key at index 2 is "port" and it has one. */
int net_index_port(lua_State *L, int port);

#endif

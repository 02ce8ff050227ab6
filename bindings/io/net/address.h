/* Socket addresses, from and to Lua. Names are looked up elsewhere: a host here is in digits. */
#ifndef LULL_BINDINGS_IO_NET_ADDRESS_H
#define LULL_BINDINGS_IO_NET_ADDRESS_H

#include <lua.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

typedef struct Address {
  union {
    struct sockaddr any;
    struct sockaddr_in ip4;
    struct sockaddr_in6 ip6;
    struct sockaddr_un local;
  };
  socklen_t size;
} Address;

/* An address for the system to fill in. */
#define ADDRESS_ROOM ((Address){.size = sizeof(struct sockaddr_un)})

/* False if `host` is not an IPv4 or IPv6 address. */
bool address_parse(Address *address, const char *host, int port);

/* Reads a host and a port from `index` on, or a path if the port is nil. Returns 0 or a libuv
 * error. */
int address_from_arguments(lua_State *L, int index, Address *address);

/* 0 for a path. */
int address_port(const Address *address);

/* Pushes and returns the host or the path. An IPv4 address mapped into IPv6 comes as IPv4. */
const char *address_push_host(lua_State *L, const Address *address);

/* Pushes and returns "host:port", with brackets around IPv6. */
const char *address_push_name(lua_State *L, const char *host, int port);

/* For an `__index`: pushes `port` and returns 1, if the key is "port" and that is not 0. */
int address_index_port(lua_State *L, int port);

#endif

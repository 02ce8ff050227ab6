/* What only the system's sockets have. On a simulated one, setting does nothing, and getting gives
 * nothing. Options go by LuaSocket's names. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/io/drivers/raw_socket.h"

typedef struct Option {
  const char *name;
  int level, number;
} Option;

static const Option options[] = {{"broadcast", SOL_SOCKET, SO_BROADCAST},
                                 {"dontroute", SOL_SOCKET, SO_DONTROUTE},
                                 {"error", SOL_SOCKET, SO_ERROR},
                                 {"keepalive", SOL_SOCKET, SO_KEEPALIVE},
                                 {"recv-buffer-size", SOL_SOCKET, SO_RCVBUF},
                                 {"reuseaddr", SOL_SOCKET, SO_REUSEADDR},
                                 {"reuseport", SOL_SOCKET, SO_REUSEPORT},
                                 {"send-buffer-size", SOL_SOCKET, SO_SNDBUF},
                                 {"tcp-keepcnt", IPPROTO_TCP, TCP_KEEPCNT},
                                 {"tcp-keepidle", IPPROTO_TCP, TCP_KEEPIDLE},
                                 {"tcp-keepintvl", IPPROTO_TCP, TCP_KEEPINTVL},
                                 {"tcp-nodelay", IPPROTO_TCP, TCP_NODELAY},
                                 {"ip-add-membership", IPPROTO_IP, IP_ADD_MEMBERSHIP},
                                 {"ip-drop-membership", IPPROTO_IP, IP_DROP_MEMBERSHIP},
                                 {"ip-multicast-if", IPPROTO_IP, IP_MULTICAST_IF},
                                 {"ip-multicast-loop", IPPROTO_IP, IP_MULTICAST_LOOP},
                                 {"ip-multicast-ttl", IPPROTO_IP, IP_MULTICAST_TTL},
                                 {"ipv6-add-membership", IPPROTO_IPV6, IPV6_JOIN_GROUP},
                                 {"ipv6-drop-membership", IPPROTO_IPV6, IPV6_LEAVE_GROUP},
                                 {"ipv6-multicast-hops", IPPROTO_IPV6, IPV6_MULTICAST_HOPS},
                                 {"ipv6-multicast-loop", IPPROTO_IPV6, IPV6_MULTICAST_LOOP},
                                 {"ipv6-unicast-hops", IPPROTO_IPV6, IPV6_UNICAST_HOPS},
                                 {"ipv6-v6only", IPPROTO_IPV6, IPV6_V6ONLY}};

static const Option *check_option(lua_State *L) {
  const char *name = argument_text(L, 2);
  for (size_t index = 0; index < sizeof options / sizeof *options; index++)
    if (strcmp(options[index].name, name) == 0) return &options[index];
  argument_error(L, 2, "unknown option '%s'", name);
}

static int descriptor_of(const RawSocket *self) {
  const Socket *socket = raw_socket_get(self);
  return socket != NULL ? socket->descriptor : -1;
}

/* set_option(socket, name, bytes) */
static int set_option(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  const Option *option = check_option(L);
  size_t size = 0;
  const char *value = argument_bytes(L, 3, &size);
  int descriptor = descriptor_of(self);
  bool fails = descriptor >= 0 &&
               setsockopt(descriptor, option->level, option->number, value, (socklen_t)size) < 0;
  return raw_socket_result(L, self, fails ? -errno : 0);
}

/* get_option(socket, name) gives an integer, or nothing. */
static int get_option(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  const Option *option = check_option(L);
  int value = 0;
  socklen_t size = sizeof value;
  if (getsockopt(descriptor_of(self), option->level, option->number, &value, &size) < 0) return 0;
  lua_pushinteger(L, value);
  return 1;
}

/* pack_address(host) gives the 4 or 16 bytes that stand for it in an option, or nothing. */
static int pack_address(lua_State *L) {
  const char *host = argument_text(L, 1);
  bool is_ipv6 = strchr(host, ':') != NULL;
  char bytes[sizeof(struct in6_addr)];
  if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, host, bytes) != 1) return 0;
  lua_pushlstring(L, bytes, is_ipv6 ? sizeof bytes : sizeof(struct in_addr));
  return 1;
}

static int end_input(lua_State *L) {
  int descriptor = descriptor_of(object_check(L, 1, &raw_socket_type));
  if (descriptor >= 0) (void)shutdown(descriptor, SHUT_RD); /* it fails only if input has ended */
  return 0;
}

/* disconnect(socket) lets a socket for datagrams hear from anyone again. */
static int disconnect(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  const struct sockaddr nobody = {.sa_family = AF_UNSPEC};
  int descriptor = descriptor_of(self);
  bool fails = descriptor >= 0 && connect(descriptor, &nobody, sizeof nobody) < 0;
  return raw_socket_result(L, self, fails ? -errno : 0);
}

const luaL_Reg option_functions[] = {{"set_option", set_option},     {"get_option", get_option},
                                     {"pack_address", pack_address}, {"end_input", end_input},
                                     {"disconnect", disconnect},     {NULL, NULL}};

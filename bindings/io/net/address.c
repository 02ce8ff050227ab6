#include "bindings/io/net/address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "bindings/core/arguments.h"

bool address_parse(Address *address, const char *host, int port) {
  address->size = sizeof address->ip4;
  if (uv_ip4_addr(host, port, &address->ip4) == 0) return true;
  address->size = sizeof address->ip6;
  return uv_ip6_addr(host, port, &address->ip6) == 0;
}

int address_from_arguments(lua_State *L, int index, Address *address) {
  const char *text = argument_text(L, index);
  if (!lua_isnoneornil(L, index + 1)) {
    int port = (int)argument_integer(L, index + 1, 0, UINT16_MAX);
    return address_parse(address, text, port) ? 0 : UV_EINVAL;
  }
  *address = (Address){.local.sun_family = AF_UNIX, .size = sizeof address->local};
  size_t length = strlen(text);
  if (length >= sizeof address->local.sun_path) return UV_ENAMETOOLONG;
  memcpy(address->local.sun_path, text, length + 1);
  return length > 0 ? 0 : UV_ENOENT;
}

int address_port(const Address *address) {
  if (address->any.sa_family == AF_INET) return ntohs(address->ip4.sin_port);
  return address->any.sa_family == AF_INET6 ? ntohs(address->ip6.sin6_port) : 0;
}

const char *address_push_host(lua_State *L, const Address *address) {
  if (address->any.sa_family == AF_UNIX) {
    const char *path = address->local.sun_path;
    return lua_pushlstring(L, path, strnlen(path, sizeof address->local.sun_path));
  }
  char host[INET6_ADDRSTRLEN + UV_IF_NAMESIZE];
  if (getnameinfo(&address->any, address->size, host, sizeof host, NULL, 0, NI_NUMERICHOST) != 0) {
    return lua_pushliteral(L, "");
  }
  bool is_mapped =
      address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->ip6.sin6_addr);
  return lua_pushstring(L, is_mapped ? strrchr(host, ':') + 1 : host);
}

const char *address_push_name(lua_State *L, const char *host, int port) {
  return lua_pushfstring(L, strchr(host, ':') != NULL ? "[%s]:%d" : "%s:%d", host, port);
}

static bool set_option(int descriptor, int level, int name, int value) {
  return setsockopt(descriptor, level, name, &value, sizeof value) == 0;
}

/* A listener's connections inherit its options. */
static bool set_options(int descriptor, int family, int type) {
  if (family == AF_INET6 && !set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0)) return false;
  if (family == AF_UNIX || type != SOCK_STREAM) return true;
  return set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
}

int address_open_socket(const Address *address, int type) {
  int descriptor = socket(address->any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return -errno;
  if (set_options(descriptor, address->any.sa_family, type)) return descriptor;
  int error = -errno;
  close(descriptor);
  return error;
}

int address_bind(Address *address, int descriptor) {
  if (bind(descriptor, &address->any, address->size) < 0) return -errno;
  return getsockname(descriptor, &address->any, &address->size) < 0 ? -errno : 0;
}

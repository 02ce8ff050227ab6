#include "bindings/io/net/address.h"

#include <netdb.h>
#include <string.h>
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

int address_index_port(lua_State *L, int port) {
  if (port == 0 || lua_type(L, 2) != LUA_TSTRING || strcmp(lua_tostring(L, 2), "port") != 0) {
    return 0;
  }
  lua_pushinteger(L, port);
  return 1;
}

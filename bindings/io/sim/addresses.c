#include "bindings/io/sim/addresses.h"

#include <string.h>

static struct in6_addr as_ipv6(const Address *address) {
  if (address->any.sa_family == AF_INET6) return address->ip6.sin6_addr;
  struct in6_addr mapped = {.s6_addr = {[10] = 0xFF, [11] = 0xFF}};
  memcpy(mapped.s6_addr + 12, &address->ip4.sin_addr, sizeof address->ip4.sin_addr);
  return mapped;
}

static bool is_ipv4(const Address *address) {
  struct in6_addr host = as_ipv6(address);
  return IN6_IS_ADDR_V4MAPPED(&host);
}

bool address_has_same_host(const Address *one, const Address *other) {
  bool is_path = one->any.sa_family == AF_UNIX;
  if (is_path != (other->any.sa_family == AF_UNIX)) return false;
  if (is_path) return strcmp(one->local.sun_path, other->local.sun_path) == 0;
  struct in6_addr left = as_ipv6(one), right = as_ipv6(other);
  return memcmp(&left, &right, sizeof left) == 0;
}

bool address_is_wildcard(const Address *address) {
  if (address->any.sa_family == AF_INET) return address->ip4.sin_addr.s_addr == INADDR_ANY;
  return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address->ip6.sin6_addr);
}

bool address_is_local(const Address *address) {
  if (address->any.sa_family == AF_UNIX || address_is_wildcard(address)) return true;
  struct in6_addr host = as_ipv6(address);
  return IN6_IS_ADDR_LOOPBACK(&host) || (is_ipv4(address) && host.s6_addr[12] == IN_LOOPBACKNET);
}

bool address_covers(const Address *bound, const Address *address) {
  if (!address_is_wildcard(bound) || address->any.sa_family == AF_UNIX)
    return address_has_same_host(bound, address);
  return bound->any.sa_family == AF_INET6 || is_ipv4(address);
}

Address address_loopback_like(const Address *address) {
  Address loopback;
  address_parse(&loopback, is_ipv4(address) ? "127.0.0.1" : "::1", address_port(address));
  return loopback;
}

void address_set_port(Address *address, int port) {
  if (address->any.sa_family == AF_INET) address->ip4.sin_port = htons((uint16_t)port);
  if (address->any.sa_family == AF_INET6) address->ip6.sin6_port = htons((uint16_t)port);
}

/* Comparing addresses, as a kernel does. An IPv4 address is the same when mapped into IPv6. */
#ifndef LULL_BINDINGS_IO_SIM_ADDRESSES_H
#define LULL_BINDINGS_IO_SIM_ADDRESSES_H

#include "bindings/io/net/address.h"

/* Whatever their ports. */
bool address_has_same_host(const Address *one, const Address *other);

/* Whether it means the host that uses it: a path, a loopback address or a wildcard. */
bool address_is_local(const Address *address);

/* Whether a socket that is bound to `bound` gets what is sent to `address`, whatever their ports.
 */
bool address_covers(const Address *bound, const Address *address);

/* The loopback address of the same family. */
Address address_loopback_like(const Address *address);

bool address_is_wildcard(const Address *address);
void address_set_port(Address *address, int port);

#endif

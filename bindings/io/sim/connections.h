/* Simulated TCP and Unix sockets. Each end sends packets, which arrive in order: at once if nothing
 * delays them, and else by a timer. Their errors are those that Linux gives. */
#ifndef LULL_BINDINGS_IO_SIM_CONNECTIONS_H
#define LULL_BINDINGS_IO_SIM_CONNECTIONS_H

#include "bindings/io/sim/types.h"

/* As in Network. */
int sim_accept(Socket *listener, Socket **result, Address *peer);
int sim_connect(Socket *socket, const Address *address);
int sim_shutdown(Socket *socket);
int sim_find_loss(Socket *socket, size_t ignored);
ssize_t sim_write(SimSocket *self, const struct iovec *pieces, int count);
ssize_t sim_read(SimSocket *self, char *into, size_t size);
void sim_close_connection(SimSocket *self, SocketEnd end);

/* Resets the connections that a listener has not accepted. */
void sim_drop_backlog(SimSocket *listener);

/* For when a link or a host has changed: moves the packets that were held. */
void sim_retry_packets(SimSocket *self);

/* Tells the peer, if there is one, that this end is gone. */
void sim_reset(SimSocket *self);

#endif

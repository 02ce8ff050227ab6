/* Simulated UDP. Each datagram travels by itself, so one may overtake another. */
#ifndef LULL_BINDINGS_IO_SIM_DATAGRAMS_H
#define LULL_BINDINGS_IO_SIM_DATAGRAMS_H

#include "bindings/io/sim/types.h"

/* As `send` and `receive` in Network. A datagram is one piece. */
ssize_t sim_send_datagram(SimSocket *self, const struct iovec *piece, const Address *to);
ssize_t sim_receive_datagram(SimSocket *self, char *into, size_t size, Address *from);

/* For when a host has started: delivers the datagrams that waited for it. */
void sim_retry_datagrams(Simulation *simulation);

/* Drops those that are on their way. */
void sim_drop_datagrams(Simulation *simulation);

#endif

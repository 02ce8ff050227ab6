/* What all simulated sockets share: their life, their addresses and their events. */
#ifndef LULL_BINDINGS_IO_SIM_SOCKETS_H
#define LULL_BINDINGS_IO_SIM_SOCKETS_H

#include "bindings/io/sim/types.h"

static inline Loop *sim_loop(const SimSocket *socket) {
  return socket->simulation->instrument.loop;
}

/* NULL if memory ran out. */
SimSocket *sim_socket_new(Simulation *simulation, Host *host, int family, int type);

/* Takes it out of the simulation, with its packets and its timers. */
void sim_socket_detach(SimSocket *socket);

/* Its `queue` must be empty. */
void sim_socket_free(SimSocket *socket);

/* Frees the packets, or the datagrams, of a list. Each begins with its link. */
void sim_free_all(List *list);

/* Addresses. */

int sim_bind(Socket *socket, const Address *address);

/* Sets the address from which `socket` reaches `to`. The port is 0 if it is not bound. */
void sim_find_source(const SimSocket *socket, const Address *to, Address *source);

/* A port of the host that no socket of this type is bound to, or 0. */
int sim_take_port(Host *host, int type);

/* The socket of `host` that gets what `from` sends to `address`, or NULL. */
SimSocket *sim_find_bound(Host *host, int type, const Address *address, const Host *from);

/* Events. */

int sim_await(Socket *socket, int event);
bool sim_is_ready(Socket *socket, int event);

/* For after a change: has the socket's owner called, if what it has asked for now holds. */
void sim_notify(SimSocket *socket);

/* For the end of a step. */
void sim_notify_postponed(Simulation *simulation);

/* Starts or moves a timer of the network. */
void sim_schedule(Loop *loop, Timer *timer, Nanoseconds time);

/* Ends the run. Where nobody can be given the error, going on would hide a packet's loss. */
void sim_fail_for_memory(Loop *loop);

#endif

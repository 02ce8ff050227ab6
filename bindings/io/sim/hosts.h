/* Simulated hosts, and the links between them. */
#ifndef LULL_BINDINGS_IO_SIM_HOSTS_H
#define LULL_BINDINGS_IO_SIM_HOSTS_H

#include "bindings/io/sim/types.h"

/* Hosts. */

static inline Host *host_of_main(const Simulation *simulation) {
  return CONTAINER_OF(simulation->hosts.next, Host, link);
}

/* The host of this name, in any case; or NULL. */
Host *host_find(const Simulation *simulation, const char *name);

/* The same, but it adds one that is missing. NULL if memory ran out. */
Host *host_find_or_add(Simulation *simulation, const char *name);

/* The host that `address` means to `from`, or NULL. */
Host *host_at(const Simulation *simulation, Host *from, const Address *address);

void hosts_free(Simulation *simulation);

/* The life of a host that `task` belongs to, or NULL on "localhost". `task` may be NULL. */
Boot *boot_of(const Simulation *simulation, const Task *task);

/* Links. */

/* NULL if nothing was set for the link. */
Route *route_find(const Host *one, const Host *other);

/* NULL if memory ran out. */
Route *route_find_or_add(Host *one, Host *other);

/* Whether a packet could get from one to the other now. */
bool host_reaches(const Host *from, const Host *to);

/* One packet's way. `what` is for the account of a failure: "the reply". */
typedef struct Trip {
  Loop *loop;
  const Host *from, *to;
  const char *what;
} Trip;

Nanoseconds trip_draw_latency(const Trip *trip);
bool trip_draw_loss(const Trip *trip);

#endif

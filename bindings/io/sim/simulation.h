/* The network in memory as a whole: one for each simulated run that uses a network. */
#ifndef LULL_BINDINGS_IO_SIM_SIMULATION_H
#define LULL_BINDINGS_IO_SIM_SIMULATION_H

#include <lua.h>

struct Host;
struct Simulation;
struct Task;

/* That of the present run, which must be simulated. It is made on first use. May raise. */
struct Simulation *simulation_of(lua_State *L);

/* Pushes and returns a text that differs for every life of every host in the process: that of the
 * running task. Connections may be shared only where it is the same. */
const char *simulation_push_origin(lua_State *L);

/* Makes `task`, which is new, the host's next life. Raises if memory ran out. */
void simulation_start_host(lua_State *L, struct Host *host, struct Task *task);

/* Cancels that task and all below it, and silences the host. */
void simulation_crash_host(struct Simulation *simulation, struct Host *host, struct Task *task);

/* For when a link has changed: moves what was held. */
void simulation_retry(struct Simulation *simulation);

#endif

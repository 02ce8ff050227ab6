/* A bridge lets a library that needs a descriptor use a simulated connection. The library gets a
 * Unix socket that leads to the bridge, which copies between it and the connection. The kernel
 * passes those bytes on at once, so nothing depends on real time.
 *
 * A socket pair would be simpler, but libcurl 7.88 connects even a socket that is connected, and
 * reuses none whose peer has no path. */
#ifndef LULL_BINDINGS_IO_SIM_BRIDGE_H
#define LULL_BINDINGS_IO_SIM_BRIDGE_H

#include <sys/socket.h>

typedef struct Bridge Bridge;
struct Simulation;
struct Stream;

/* Takes over the connection of `stream`, which is simulated and unused, and closes the stream. NULL
 * if memory ran out. */
Bridge *bridge_new(struct Stream *stream);

/* For one that was not opened. Harmless on NULL. */
void bridge_free(Bridge *bridge);

/* Gives a descriptor, or a libuv error. The caller must connect it to `address`, which has room for
 * any, before the loop's next turn. Either way the bridge is no longer the caller's: it ends when
 * the descriptor is closed. */
int bridge_open(Bridge *bridge, struct sockaddr *address, socklen_t *size);

void bridges_close(struct Simulation *simulation);

#endif

/* The seam below lull.net: all that it asks of a network, as one table of functions. system.c fills
 * it with the system's sockets, and bindings/io/sim with a network in memory.
 *
 * No function waits or touches Lua, except `resolve`. Errors are libuv's. A call that cannot finish
 * yet gives UV_EAGAIN, and its caller then asks for an event with `await`. */
#ifndef LULL_BINDINGS_IO_NET_NETWORK_H
#define LULL_BINDINGS_IO_NET_NETWORK_H

#include <sys/uio.h>

#include "bindings/io/net/address.h"
#include "runtime/base/list.h"

typedef struct Network Network;

/* Called from the loop, never from a function below. `events` is UV_READABLE, UV_WRITABLE or both,
 * and may not have been asked for. */
typedef void SocketReady(void *owner, int events);

/* The first member of a network's own struct for a socket. */
typedef struct Socket {
  Network *network;
  int descriptor;     /* -1 if it is not the system's */
  SocketReady *ready; /* NULL until socket_set_owner */
  void *owner;
  bool has_sent_all; /* set by its user, to have the end of the program wait for the delivery */
} Socket;

typedef enum SocketOption { SOCKET_REUSE_PORT } SocketOption;

typedef enum SocketEnd {
  SOCKET_CLOSE,   /* the peer sees the end of input, or a reset if what it sent is unread */
  SOCKET_DELIVER, /* what was sent arrives, and then its end, whatever the peer sends */
  SOCKET_LINGER,  /* the same, and for a while the peer can go on sending, unheard */
  SOCKET_RESET    /* what is unsent is dropped, and a TCP peer sees a reset */
} SocketEnd;

struct Network {
  /* `family` is AF_INET, AF_INET6 or AF_UNIX, and `type` is SOCK_STREAM or SOCK_DGRAM. */
  int (*open)(Network *network, int family, int type, Socket **result);
  /* Takes over a listening socket that the process was given. */
  int (*adopt)(Network *network, int descriptor, Socket **result);
  /* Turns an option on. */
  int (*set_option)(Socket *socket, SocketOption option);
  /* A path is the socket's until it is closed. One that a dead server left behind is replaced. */
  int (*bind)(Socket *socket, const Address *address);
  int (*local_address)(Socket *socket, Address *address);
  int (*listen)(Socket *socket);
  int (*accept)(Socket *listener, Socket **result, Address *peer);
  /* Gives -EINPROGRESS while that is so, or UV_EAGAIN if the backlog of a Unix socket is full.
   * After the first, ask again with NULL for the address once the socket is writable. */
  int (*connect)(Socket *socket, const Address *address);
  /* Gives the count of bytes taken. `to` is NULL on a connection. */
  ssize_t (*send)(Socket *socket, const struct iovec *pieces, int count, const Address *to);
  /* Gives the count of bytes. `from` is NULL on a connection, where 0 is the end of input. */
  ssize_t (*receive)(Socket *socket, char *into, size_t size, Address *from);
  /* Ends the output. */
  int (*shutdown)(Socket *socket);
  /* The error, if the connection has broken and more than the last `ignored` bytes that were sent
   * had not arrived; else 0. */
  int (*find_loss)(Socket *socket, size_t ignored);
  /* Asks for one call of `ready` when `event` holds, even if it holds already. Gives UV_EAGAIN, for
   * the caller to pass on, or another error. */
  int (*await)(Socket *socket, int event);
  /* Whether `event` holds now, or a call would fail at once. */
  bool (*is_ready)(Socket *socket, int event);
  /* Frees the socket. `ready` is not called again. */
  void (*close)(Socket *socket, SocketEnd end);
  /* net.resolve(host), which may wait. */
  lua_CFunction resolve;
};

/* The network of the present run if that is simulated, and else NULL. May raise. */
Network *network_find_simulated(lua_State *L);

/* Sets where that comes from. `source` must last as long as the state. May raise. */
typedef Network *(*NetworkSource)(lua_State *L);
void network_set_simulator(lua_State *L, const NetworkSource *source);

/* Makes a socket that is bound to `address`, and sets `address` to what it got. */
int network_open_bound(Network *network, int type, bool reuses_port, Address *address,
                       Socket **result);

static inline void socket_set_owner(Socket *socket, SocketReady *ready, void *owner) {
  socket->ready = ready;
  socket->owner = owner;
}

static inline int socket_await(Socket *socket, int event) {
  return socket->network->await(socket, event);
}

/* For SocketReady: wakes the first of those who wait for `event`. It may never use the socket, if
 * it is a `select` or has been cancelled, so the event is asked for again while others wait. */
void socket_wake_one(Socket *socket, int event, List *waiters);

static inline void socket_close(Socket *socket, SocketEnd end) {
  socket->network->close(socket, end);
}

#endif

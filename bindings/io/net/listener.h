/* A listening socket. A server runs under `listener:serve(handler)`, which accepts, gives each
 * Stream a task, reports a handler's error and closes the stream after it. A handler that idles
 * between requests also waits in `closing`, through wait_add. */
#ifndef LULL_BINDINGS_IO_NET_LISTENER_H
#define LULL_BINDINGS_IO_NET_LISTENER_H

#include "bindings/io/net/network.h"
#include "bindings/io/stream/stream.h"

typedef struct Listener {
  const ObjectType *type;
  Socket *socket;   /* NULL once closed */
  const char *name; /* "host:port" or a path */
  List closing;     /* woken, with outcome 0, when the listener is closed */
  List acceptors;
  List backlog;    /* connections that were pending when it closed, which `accept` still gives */
  int servers;     /* calls of `serve` that are running */
  int port;        /* 0 for a path */
  bool has_failed; /* the last `accept` did, so the next one pauses first */
} Listener;

extern const ObjectType listener_type;

static inline bool listener_is_closed(const Listener *listener) { return listener->socket == NULL; }

/* listen(host in digits, port, prepare, reuses_port) or listen(path). If `prepare` is not nil, it
 * is called with each new stream, may not wait, and gives the results of `accept`. */
int listener_open(lua_State *L);

/* listen_descriptor(number, prepare) */
int listener_adopt(lua_State *L);

/* count_server(listener, 1 or -1) says that a call of `serve` begins or ends. A listener that is
 * closed during one keeps its backlog for it. */
int listener_count_server(lua_State *L);

#endif

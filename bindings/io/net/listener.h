/* A listening socket. A server runs under `listener:serve(handler)`, which accepts, gives each
 * Stream a task, prints a handler's error and closes the stream after it. A handler that idles
 * between requests also waits in `closing`, through wait_add. */
#ifndef LULL_BINDINGS_IO_NET_LISTENER_H
#define LULL_BINDINGS_IO_NET_LISTENER_H

#include <sys/types.h>

#include "bindings/io/stream/stream.h"

typedef struct Listener {
  const ObjectType *type;
  struct Watch *watch; /* NULL once closed */
  const char *name;    /* "host:port" or a path */
  List closing;        /* woken, with outcome 0, when the listener is closed */
  List acceptors;
  int port;        /* 0 for a path */
  dev_t device;    /* of the socket's file */
  ino_t inode;     /* or 0 */
  bool has_failed; /* the last `accept` did, so the next one pauses first */
} Listener;

extern const ObjectType listener_type;

static inline bool listener_is_closed(const Listener *listener) { return listener->watch == NULL; }

#endif

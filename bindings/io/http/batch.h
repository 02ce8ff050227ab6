/* Small responses that are ready at nearly the same time leave together. Sending runs so much of
 * the kernel's code that it pushes Lua out of the processor's caches, so it is cheaper to run
 * several handlers and then send several responses than to alternate.
 *
 * A response is held only while other tasks are ready, and never into the next turn of the loop. So
 * it has left before any task runs that its handler woke. */
#ifndef LULL_BINDINGS_IO_HTTP_BATCH_H
#define LULL_BINDINGS_IO_HTTP_BATCH_H

#include "bindings/io/stream/stream.h"

typedef struct Batch Batch;

/* What one connection has to send. Its link must go through list_init. */
typedef struct Outgoing {
  Link link; /* in the batch, while it is held */
  Batch *batch;
  Stream *stream;
  Bytes text;
} Outgoing;

/* The batch of this Lua state, which lasts as long as that. May raise. */
Batch *batch_of(lua_State *L);

/* Sends the text and clears it, now or with the batch. If the stream does not take it all, its
 * readers are woken to find that out from stream_flush. */
void batch_add(Outgoing *outgoing);

static inline bool batch_holds(const Outgoing *outgoing) { return !list_is_empty(&outgoing->link); }

/* Sends the text now, if it is held. */
void batch_release(Outgoing *outgoing);

#endif

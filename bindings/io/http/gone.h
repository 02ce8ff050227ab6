/* Watches for a client to leave while no task reads from it. The end of the input shows only behind
 * all that came before, so the watch reads ahead, into the stream's own buffer. */
#ifndef LULL_BINDINGS_IO_HTTP_GONE_H
#define LULL_BINDINGS_IO_HTTP_GONE_H

#include "bindings/core/events.h"
#include "bindings/io/stream/stream.h"

/* The watch pauses once the stream holds this much. Whoever takes some then wakes its `readers`. */
#define MOST_READ_AHEAD ((size_t)64 * 1024)

/* Zeroed, it is stopped. Its owner keeps the stream and the event alive. */
typedef struct GoneWatch {
  Stream *stream; /* NULL while stopped */
  Event *event;
  Clause observer;
  Timer timer;
} GoneWatch;

/* Has `event` set when the input of `stream` ends or fails, which may be at once. */
void gone_watch_start(GoneWatch *watch, Stream *stream, Event *event);

/* Leaves the event as it is. Harmless on a stopped watch. */
void gone_watch_stop(GoneWatch *watch);

#endif

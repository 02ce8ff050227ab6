/* One end of a WebSocket after its opening handshake: the protocol, on a Stream.
 *
 * Pings have to be answered, and a silent peer noticed, while no task uses the socket. So the
 * endpoint has no task: it observes the stream's wait queues, and does its reading and writing
 * from a timer that they set off. Tasks wait in the endpoint's own queues. Nothing here waits,
 * touches Lua or raises. */
#ifndef LULL_BINDINGS_IO_WEBSOCKET_ENDPOINT_H
#define LULL_BINDINGS_IO_WEBSOCKET_ENDPOINT_H

#include "bindings/core/events.h"
#include "bindings/io/stream/stream.h"
#include "bindings/io/websocket/messages.h"

/* Messages can be sent in the first two phases. */
typedef enum Phase {
  PHASE_OPEN,
  /* The peer has closed, or broken a rule. Our close frame waits for a moment, so that the messages
   * which came before can still be answered. */
  PHASE_ANSWERING,
  PHASE_CLOSING,   /* we have closed, and read on until the peer does */
  PHASE_FLUSHING,  /* the input is over, and our close frame has yet to leave */
  PHASE_LINGERING, /* all is said, and the peer is to end its side of the stream */
  PHASE_ENDED
} Phase;

typedef enum PingState { PING_ANSWERED, PING_DUE, PING_SENT } PingState;

/* What `flushers` are woken with. All else is woken with 0. */
enum { MESSAGE_SENT, MESSAGE_NOT_SENT };

typedef struct Endpoint {
  Stream *stream;
  Event *gone; /* set in PHASE_ENDED; or NULL */
  Frames frames;
  Messages messages; /* its `close_code` is 0 until the input is over */
  Bytes outgoing;    /* control frames that the stream has no room for yet */
  List receivers;    /* woken when there is a message, or will be none */
  List senders;      /* of messages that have not begun */
  Task *next_sender; /* the one of those that was woken to begin */
  List flushers;     /* the sender of the message that is leaving */
  List closers;      /* woken in PHASE_ENDED */
  Clause readable, flushed;
  Timer wake_up;
  Timer deadline;            /* of the phase; in PHASE_OPEN, of the next ping or its answer */
  Nanoseconds ping_interval; /* or NEVER */
  size_t unsent_at_ping;
  Phase phase;
  PingState ping;
  int error;            /* why the connection was lost, or 0 */
  bool has_read;        /* since the last ping */
  bool was_full;        /* the same: reading has paused, for want of a receiver */
  bool has_peer_closed; /* with a valid close frame */
} Endpoint;

/* The endpoint is zeroed, and has been through frames_init. It must not move in memory. */
void endpoint_start(Endpoint *endpoint, Stream *stream, uint64_t max_message,
                    Nanoseconds ping_interval);

/* Call these in a task: they may start timers. */

/* Before each use. The end of a run stops all timers, and this restarts them. */
void endpoint_resume(Endpoint *endpoint);

/* After a message was taken, or a receiver has found none. */
void endpoint_on_receive(Endpoint *endpoint, bool found_none);

static inline bool endpoint_can_send(const Endpoint *endpoint) {
  return endpoint->phase <= PHASE_ANSWERING;
}

/* Whether a message has to wait in `senders`. */
bool endpoint_is_busy(const Endpoint *endpoint);

/* Wakes the first of `senders`, unless the endpoint is busy. */
void endpoint_pass_turn(Endpoint *endpoint);

/* Gives the stream a whole message, when it is not busy. Returns 0; UV_EAGAIN, to wait in
 * `flushers`; or an error. */
int endpoint_send(Endpoint *endpoint, int opcode, const char *data, size_t size);

/* Begins the closing handshake, unless it has begun, and discards the messages that were not taken.
 */
void endpoint_close(Endpoint *endpoint, int code, const char *reason, size_t size);

/* Ends the endpoint now, and frees all that it holds. The peer gets a close frame if there is
 * room for one. It may be called anywhere, and again. */
void endpoint_abandon(Endpoint *endpoint, int code, const char *reason, size_t size);

#endif

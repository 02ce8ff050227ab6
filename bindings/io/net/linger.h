/* Sockets of the system that are closed to their user, but not yet to their peer.
 *
 * The system answers input on a closed socket with a reset, and then drops what it had yet to
 * deliver. So a socket stays open, and its input is discarded, until its output has arrived. No
 * task waits for that, and it takes real time under a virtual clock too. */
#ifndef LULL_BINDINGS_IO_NET_LINGER_H
#define LULL_BINDINGS_IO_NET_LINGER_H

#include "runtime/base/list.h"
#include "runtime/work/watch.h"

typedef struct LingerSet {
  List sockets; /* the oldest first */
  size_t count;
  uv_timer_t timer; /* closed with the loop */
} LingerSet;

typedef struct LingerTerms {
  bool is_tcp;      /* else what was sent is with the peer already */
  bool awaits_peer; /* once the output has arrived, the peer still gets time to finish sending */
} LingerTerms;

void linger_init(LingerSet *set, uv_loop_t *uv);

/* Ends the output of the socket under `watch`, and closes the watch now or later. */
void linger_close(LingerSet *set, Watch *watch, LingerTerms terms);

/* Has linger_finish wait for a TCP socket that stays its owner's. Call that next. */
void linger_include(LingerSet *set, int descriptor);

/* Closes one socket whose output has arrived, to free its descriptor. False if there is none. */
bool linger_release_one(LingerSet *set);

/* For the end of the program: blocks while output is still arriving, and empties the set. */
void linger_finish(LingerSet *set);

#endif

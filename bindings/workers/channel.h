/* Requests and replies, carried whole over the blocking socket of a worker process. */
#ifndef LULL_BINDINGS_WORKERS_CHANNEL_H
#define LULL_BINDINGS_WORKERS_CHANNEL_H

#include "runtime/base/bytes.h"

/* Each returns 0 or an errno value; the end of input is ENODATA. */
int channel_send(const Bytes *message, int socket);
int channel_receive(Bytes *message, int socket);

#endif

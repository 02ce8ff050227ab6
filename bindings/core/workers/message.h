/* Requests and replies, carried whole over the blocking socket of a worker process. */
#ifndef LULL_BINDINGS_CORE_WORKERS_MESSAGE_H
#define LULL_BINDINGS_CORE_WORKERS_MESSAGE_H

#include "runtime/bytes.h"

/* Each returns 0 or an errno value; the end of input is ENODATA. */
int message_send(const Bytes *message, int socket);
int message_receive(Bytes *message, int socket);

#endif

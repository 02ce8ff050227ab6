/* A growing run of bytes, which goes to a worker or comes back. Zeroed, it is empty. */
#ifndef LULL_RUNTIME_MESSAGE_H
#define LULL_RUNTIME_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct Message {
  char *data;
  size_t size, capacity;
} Message;

/* Makes room for `extra` more bytes. False if memory ran out. */
bool message_reserve(Message *message, size_t extra);

/* False if memory ran out. */
static inline bool message_append(Message *message, const void *data, size_t size) {
  if (size > message->capacity - message->size && !message_reserve(message, size)) return false;
  if (size > 0) memcpy(message->data + message->size, data, size);
  message->size += size;
  return true;
}

/* Empties the message, keeping its memory only if that is little. */
void message_clear(Message *message);
void message_free(Message *message);

/* Carry a message whole over a blocking socket. They return 0 or an errno value; the end of input
 * is ENODATA. */
int message_send(const Message *message, int socket);
int message_receive(Message *message, int socket);

#endif

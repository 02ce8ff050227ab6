#include "runtime/message.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>

#define LEAST_CAPACITY 1000
#define KEPT_CAPACITY 65536

bool message_reserve(Message *message, size_t extra) {
  if (extra <= message->capacity - message->size) return true;
  if (extra > SIZE_MAX / 2 - message->size) return false;
  size_t capacity = message->size + message->size / 2 + extra + LEAST_CAPACITY;
  char *data = realloc(message->data, capacity);
  if (data == NULL) return false;
  message->data = data;
  message->capacity = capacity;
  return true;
}

void message_clear(Message *message) {
  if (message->capacity > KEPT_CAPACITY) message_free(message);
  message->size = 0;
}

void message_free(Message *message) {
  free(message->data);
  *message = (Message){0};
}

static int send_all(int socket, const char *data, size_t size) {
  while (size > 0) {
    ssize_t sent = send(socket, data, size, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return errno;
    data += sent;
    size -= (size_t)sent;
  }
  return 0;
}

static int receive_all(int socket, char *data, size_t size) {
  while (size > 0) {
    ssize_t received = recv(socket, data, size, 0);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) return received < 0 ? errno : ENODATA;
    data += received;
    size -= (size_t)received;
  }
  return 0;
}

int message_send(const Message *message, int socket) {
  int error = send_all(socket, (const char *)&message->size, sizeof message->size);
  return error != 0 ? error : send_all(socket, message->data, message->size);
}

int message_receive(Message *message, int socket) {
  size_t size = 0;
  int error = receive_all(socket, (char *)&size, sizeof size);
  if (error != 0) return error;
  message_clear(message);
  if (!message_reserve(message, size)) return ENOMEM;
  message->size = size;
  return receive_all(socket, message->data, size);
}

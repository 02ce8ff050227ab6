#include "bindings/workers/channel.h"

#include <errno.h>
#include <sys/socket.h>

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

int channel_send(const Bytes *message, int socket) {
  int error = send_all(socket, (const char *)&message->size, sizeof message->size);
  return error != 0 ? error : send_all(socket, message->data, message->size);
}

int channel_receive(Bytes *message, int socket) {
  size_t size = 0;
  int error = receive_all(socket, (char *)&size, sizeof size);
  if (error != 0) return error;
  bytes_reuse(message);
  if (!bytes_reserve(message, size)) return ENOMEM;
  message->size = size;
  return receive_all(socket, message->data, size);
}

#include "bindings/io/net/connection.h"

#include <errno.h>
#include <stdlib.h>

#include "bindings/core/arguments.h"
#include "bindings/io/net/system.h"
#include "bindings/io/stream/pace.h"

typedef struct Connection {
  Transport transport;
  Socket *socket;
  Pace pace;
  bool is_connecting;
} Connection;

static void on_ready(void *owner, int events) {
  Connection *self = owner;
  pace_note_events(&self->pace, events);
  stream_notify(self->transport.stream, events);
}

static ssize_t connection_read(Transport *transport, char *into, size_t size) {
  Connection *self = (Connection *)transport;
  Socket *socket = self->socket;
  if (!pace_allows_read(&self->pace)) return socket_await(socket, UV_READABLE);
  ssize_t count = socket->network->receive(socket, into, size, NULL);
  if (count == 0) return UV_EOF;
  pace_note_result(&self->pace, UV_READABLE, count, size);
  return count == UV_EAGAIN ? socket_await(socket, UV_READABLE) : count;
}

/* While a closed stream flushes, its input is discarded: the peer may want to finish sending before
 * it reads. */
static void discard_input(Connection *self) {
  char chunk[STREAM_CHUNK];
  while (connection_read(&self->transport, chunk, sizeof chunk) > 0) continue;
}

static ssize_t send_some(Connection *self, const uv_buf_t *pieces, size_t count) {
  if (!pace_allows_write(&self->pace, pieces, count)) return UV_EAGAIN;
  Vector vector;
  vector_fill(&vector, pieces, count, BURST_LIMIT);
  ssize_t sent = self->socket->network->send(self->socket, vector.pieces, vector.count, NULL);
  return pace_note_result(&self->pace, UV_WRITABLE, sent, vector.size);
}

/* A stream writes until it has no more or is refused, so after a write that moved bytes, either
 * another follows at once or all is sent. */
static ssize_t connection_write(Transport *transport, const uv_buf_t *pieces, size_t count) {
  Connection *self = (Connection *)transport;
  ssize_t sent = send_some(self, pieces, count);
  self->socket->has_sent_all = sent > 0;
  if (sent != UV_EAGAIN) return sent;
  if (transport->stream->is_closed) discard_input(self);
  return socket_await(self->socket, UV_WRITABLE);
}

/* A fresh connection counts as flushed once it has connected. */
static int connection_flush(Transport *transport) {
  Connection *self = (Connection *)transport;
  if (!self->is_connecting) return 0;
  int status = self->socket->network->connect(self->socket, NULL);
  self->is_connecting = status == -EINPROGRESS;
  return self->is_connecting ? socket_await(self->socket, UV_WRITABLE) : status;
}

static int connection_shutdown(Transport *transport) {
  Socket *socket = ((Connection *)transport)->socket;
  return socket->network->shutdown(socket);
}

static int connection_find_loss(Transport *transport, size_t ignored) {
  Socket *socket = ((Connection *)transport)->socket;
  return socket->network->find_loss(socket, ignored);
}

/* A peer that has not answered what was written may be in the middle of an upload, and read only
 * after that. Any other peer had better learn soon that nobody reads. */
static void connection_close(Transport *transport, bool abort) {
  static const SocketEnd ends[] = {
      [NOTHING_WRITTEN] = SOCKET_CLOSE, [WROTE_LAST] = SOCKET_LINGER, [READ_LAST] = SOCKET_DELIVER};
  Connection *self = (Connection *)transport;
  if (self->socket != NULL)
    socket_close(self->socket, abort ? SOCKET_RESET : ends[transport->stream->exchange]);
  free(self);
}

static const TransportKind connection_kind = {.read = connection_read,
                                              .write = connection_write,
                                              .flush = connection_flush,
                                              .shutdown = connection_shutdown,
                                              .close = connection_close,
                                              .find_loss = connection_find_loss};

int connection_attach(Stream *stream, Socket *socket) {
  Connection *self = malloc(sizeof *self);
  if (self == NULL) {
    socket_close(socket, SOCKET_RESET);
    return UV_ENOMEM;
  }
  *self = (Connection){.socket = socket};
  socket_set_owner(socket, on_ready, self);
  stream_attach(stream, &self->transport, &connection_kind);
  return 0;
}

Socket *connection_take_socket(Stream *stream) {
  Connection *self = (Connection *)stream->transport;
  Socket *socket = self->socket;
  self->socket = NULL;
  stream_close(stream, false);
  return socket;
}

int stream_descriptor(const Stream *stream) {
  if (stream->is_closed || stream->transport->kind != &connection_kind) return -1;
  return ((Connection *)stream->transport)->socket->descriptor;
}

static int begin_connecting(Network *network, Stream *stream, const Address *address) {
  Socket *socket = NULL;
  int status = network->open(network, address->any.sa_family, SOCK_STREAM, &socket);
  if (status == 0) status = connection_attach(stream, socket);
  if (status < 0) return status;
  status = network->connect(socket, address);
  ((Connection *)stream->transport)->is_connecting = status == -EINPROGRESS;
  if (status == 0 || status == -EINPROGRESS) return 0;
  stream_close(stream, false);
  return status;
}

int connection_connect(lua_State *L) {
  Address address;
  int status = address_from_arguments(L, 1, &address);
  const char *name = argument_text(L, 3);
  Task *task = wait_enter(L);
  Network *network = network_of(L);
  int port = (int)lua_tointeger(L, 2);
  if (!lua_isnil(L, 2)) address_push_name(L, name, port);
  Stream *stream = stream_new(L, SOURCE_PEER);
  stream->port = port;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, STREAM_HOST);
  if (status == 0) status = begin_connecting(network, stream, &address);
  return status < 0 ? io_error_push(L, status, "%s", stream->name) : stream_establish(L, task);
}

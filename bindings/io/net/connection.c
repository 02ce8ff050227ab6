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

static ssize_t connection_write(Transport *transport, const uv_buf_t *pieces, size_t count) {
  Connection *self = (Connection *)transport;
  Socket *socket = self->socket;
  if (!pace_allows_write(&self->pace, pieces, count)) return socket_await(socket, UV_WRITABLE);
  Vector vector;
  vector_fill(&vector, pieces, count, BURST_LIMIT);
  ssize_t sent = socket->network->send(socket, vector.pieces, vector.count, NULL);
  pace_note_result(&self->pace, UV_WRITABLE, sent, vector.size);
  return sent == UV_EAGAIN ? socket_await(socket, UV_WRITABLE) : sent;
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

static void connection_close(Transport *transport, bool abort) {
  Connection *self = (Connection *)transport;
  socket_close(self->socket, abort ? SOCKET_RESET : SOCKET_CLOSE);
  free(self);
}

static const TransportKind connection_kind = {.read = connection_read,
                                              .write = connection_write,
                                              .flush = connection_flush,
                                              .shutdown = connection_shutdown,
                                              .close = connection_close};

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

/* Moving bytes and datagrams. */
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/io/drivers/raw_socket.h"

#define LARGEST_DATAGRAM 65536

/* fill(socket) adds to the buffer. The end of input has the code "EOF". */
static int fill(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  Stream *stream = raw_socket_stream(self);
  return raw_socket_result(L, self, stream != NULL ? stream_fill(stream) : UV_EBADF);
}

static int buffered(lua_State *L) {
  const Stream *stream = raw_socket_stream(object_check(L, 1, &raw_socket_type));
  lua_pushinteger(L, stream != NULL ? (lua_Integer)stream->input.size : 0);
  return 1;
}

/* take(socket, most) removes bytes from the buffer. */
static int take(lua_State *L) {
  Stream *stream = raw_socket_stream(object_check(L, 1, &raw_socket_type));
  size_t size = (size_t)argument_integer(L, 2, 0, LUA_MAXINTEGER);
  if (stream == NULL) {
    lua_pushliteral(L, "");
    return 1;
  }
  if (size > stream->input.size) size = stream->input.size;
  lua_pushlstring(L, stream->input.data, size);
  if (!stream->is_closed) stream_consume(stream, size);
  return 1;
}

/* find(socket, text, continues) gives the count of the buffered bytes before `text`, or nothing.
 * With `continues`, it skips those that the last search has seen. */
static int find(lua_State *L) {
  size_t length = 0;
  const char *text = argument_bytes(L, 2, &length);
  Stream *stream = raw_socket_stream(object_check(L, 1, &raw_socket_type));
  if (stream == NULL) return 0;
  if (!lua_toboolean(L, 3)) stream->scanned = 0;
  const char *data = stream->input.data;
  size_t size = stream->input.size;
  if (length == 0 || size < length) return 0;
  const char *found = memmem(data + stream->scanned, size - stream->scanned, text, length);
  stream->scanned = found != NULL ? 0 : size - length + 1;
  if (found == NULL) return 0;
  lua_pushinteger(L, found - data);
  return 1;
}

static int flush_transport(Transport *transport) {
  return transport->kind->flush != NULL ? transport->kind->flush(transport) : 0;
}

/* Bytes count as written only once the system has them, so that closing loses none that counted.
 * After UV_EAGAIN the caller must therefore offer the same bytes again, as OpenSSL's callers do. */
static ssize_t write_some(RawSocket *self, Stream *stream, uv_buf_t piece) {
  Transport *transport = stream->transport;
  if (self->unflushed == 0) {
    ssize_t taken = transport->kind->write(transport, &piece, 1);
    if (taken < 0) return taken;
    self->unflushed = (size_t)taken;
  }
  int status = flush_transport(transport);
  if (status < 0) return status;
  size_t count = self->unflushed < piece.len ? self->unflushed : piece.len;
  self->unflushed -= count;
  return (ssize_t)count;
}

/* write(socket, data, first, last) gives the count of the bytes that have left. */
static int write_bytes(lua_State *L) {
  RawSocket *self = object_check(L, 1, &raw_socket_type);
  size_t size = 0;
  char *data = (char *)argument_bytes(L, 2, &size);
  lua_Integer first = argument_integer(L, 3, 1, (lua_Integer)size);
  lua_Integer last = argument_integer(L, 4, first, (lua_Integer)size);
  uv_buf_t piece = {.base = data + first - 1, .len = (size_t)(last - first + 1)};
  Stream *stream = raw_socket_stream(self);
  ssize_t count = stream != NULL ? write_some(self, stream, piece) : UV_EBADF;
  if (count < 0) return raw_socket_result(L, self, count);
  lua_pushinteger(L, count);
  return 1;
}

/* flush(socket) carries a handshake of TLS on. */
static int flush(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  const Stream *stream = raw_socket_stream(self);
  return raw_socket_result(L, self, stream ? flush_transport(stream->transport) : UV_EBADF);
}

static int end_output(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  Socket *socket = raw_socket_get(self);
  return raw_socket_result(L, self, socket ? socket->network->shutdown(socket) : UV_EBADF);
}

/* send_to(socket, data, address...) sends a datagram. */
static int send_to(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  struct iovec piece;
  piece.iov_base = (char *)argument_bytes(L, 2, &piece.iov_len);
  Address to;
  ssize_t status = address_from_arguments(L, 3, &to);
  Socket *socket = raw_socket_get(self);
  if (socket == NULL) status = UV_EBADF;
  if (status == 0) status = socket->network->send(socket, &piece, 1, &to);
  if (status == UV_EAGAIN) status = socket_await(socket, UV_WRITABLE);
  return raw_socket_result(L, self, status);
}

/* receive_from(socket) gives a datagram, and its sender's host and port. */
static int receive_from(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  Socket *socket = raw_socket_get(self);
  if (socket == NULL) return raw_socket_result(L, self, UV_EBADF);
  char data[LARGEST_DATAGRAM];
  Address sender;
  ssize_t size = socket->network->receive(socket, data, sizeof data, &sender);
  if (size == UV_EAGAIN) size = socket_await(socket, UV_READABLE);
  if (size < 0) return raw_socket_result(L, self, size);
  lua_pushlstring(L, data, (size_t)size);
  address_push_host(L, &sender);
  lua_pushinteger(L, address_port(&sender));
  return 3;
}

const luaL_Reg transfer_functions[] = {{"fill", fill},
                                       {"buffered", buffered},
                                       {"take", take},
                                       {"find", find},
                                       {"write", write_bytes},
                                       {"flush", flush},
                                       {"end_output", end_output},
                                       {"send_to", send_to},
                                       {"receive_from", receive_from},
                                       {NULL, NULL}};

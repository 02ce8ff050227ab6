/* Opening, connecting and closing. An address is a host in digits and a port, or a path and nil. */
#include "bindings/io/drivers/raw_socket.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/io/net/connection.h"
#include "bindings/io/net/system.h"

int raw_socket_result(lua_State *L, const RawSocket *self, ssize_t status) {
  if (status >= 0) {
    lua_pushboolean(L, true);
    return 1;
  }
  int error = status == -EINPROGRESS ? UV_EAGAIN : (int)status;
  const Stream *stream = raw_socket_stream(self);
  const char *code = io_error_code(error), *reason = NULL;
  if (stream != NULL && stream->transport->kind->explain != NULL)
    reason = stream->transport->kind->explain(stream->transport, error, &code);
  lua_pushnil(L);
  lua_pushstring(L, reason != NULL ? reason : strerror(-error));
  lua_pushstring(L, code);
  lua_insert(L, -2);
  return 3;
}

static void on_ready(void *owner, int events) {
  (void)events;
  wait_wake_all(&((RawSocket *)owner)->waiters, 0);
}

static RawSocket *push_closed(lua_State *L) {
  RawSocket *self = object_new(L, &raw_socket_type, sizeof *self, 1);
  list_init(&self->waiters);
  return self;
}

/* open("inet", "inet6" or "unix", is_datagram) */
static int open_socket(lua_State *L) {
  static const char *const names[] = {"inet", "inet6", "unix", NULL};
  static const int families[] = {AF_INET, AF_INET6, AF_UNIX};
  int family = families[luaL_checkoption(L, 1, NULL, names)];
  int type = lua_toboolean(L, 2) ? SOCK_DGRAM : SOCK_STREAM;
  Network *network = network_of(L);
  RawSocket *self = push_closed(L);
  int status = network->open(network, family, type, &self->socket);
  if (status < 0) return raw_socket_result(L, self, status);
  socket_set_owner(self->socket, on_ready, self);
  return 1;
}

static int bind_socket(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  Address address;
  int status = address_from_arguments(L, 2, &address);
  Socket *socket = raw_socket_get(self);
  if (status == 0) status = socket != NULL ? socket->network->bind(socket, &address) : UV_EBADF;
  return raw_socket_result(L, self, status);
}

static int listen_on_socket(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  Socket *socket = raw_socket_get(self);
  return raw_socket_result(L, self, socket != NULL ? socket->network->listen(socket) : UV_EBADF);
}

static int push_address(lua_State *L, const Address *address) {
  address_push_host(L, address);
  lua_pushinteger(L, address_port(address));
  return 2;
}

/* accept(socket) gives a new socket, and its peer's host and port. */
static int accept_socket(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  RawSocket *accepted = push_closed(L);
  Socket *socket = raw_socket_get(self);
  Address peer;
  int status =
      socket != NULL ? socket->network->accept(socket, &accepted->socket, &peer) : UV_EBADF;
  if (status == UV_EAGAIN) status = socket_await(socket, UV_READABLE);
  if (status < 0) return raw_socket_result(L, self, status);
  socket_set_owner(accepted->socket, on_ready, accepted);
  return 1 + push_address(L, &peer);
}

/* connect(socket, address...) begins, and connect(socket) asks how that went. The code "EBUSY"
 * means that the backlog of a Unix socket is full, for which there is no event. */
static int connect_socket(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  Address address;
  bool begins = !lua_isnoneornil(L, 2);
  int status = begins ? address_from_arguments(L, 2, &address) : 0;
  Socket *socket = raw_socket_get(self);
  if (socket == NULL) status = UV_EBADF;
  if (status == 0) status = socket->network->connect(socket, begins ? &address : NULL);
  if (status == UV_EAGAIN) status = UV_EBUSY;
  if (status == -EINPROGRESS) status = socket_await(socket, UV_WRITABLE);
  return raw_socket_result(L, self, status);
}

/* attach(socket, name) gives a connected socket its Stream, and returns that. */
static int attach_stream(lua_State *L) {
  RawSocket *self = object_check(L, 1, &raw_socket_type);
  argument_text(L, 2);
  lua_settop(L, 2);
  Stream *stream = stream_new(L, SOURCE_PEER);
  if (self->socket == NULL || self->stream != NULL) return raw_socket_result(L, self, UV_EBADF);
  wait_wake_all(&self->waiters, 0);
  self->stream = stream;
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, 1, 1);
  int status = connection_attach(stream, self->socket);
  return status < 0 ? raw_socket_result(L, self, status) : 1;
}

static int local_address(lua_State *L) {
  const RawSocket *self = object_check(L, 1, &raw_socket_type);
  Socket *socket = raw_socket_get(self);
  Address address;
  int status = socket != NULL ? socket->network->local_address(socket, &address) : UV_EBADF;
  return status < 0 ? raw_socket_result(L, self, status) : push_address(L, &address);
}

/* descriptor(socket) gives nothing unless it is an open socket of the system. */
static int descriptor(lua_State *L) {
  const Socket *socket = raw_socket_get(object_check(L, 1, &raw_socket_type));
  if (socket == NULL || socket->descriptor < 0) return 0;
  lua_pushinteger(L, socket->descriptor);
  return 1;
}

/* close(socket, resets) does not linger as a stream of lull.net does: the peer's next sends have to
 * fail, as they do with LuaSocket. */
static int close_socket(lua_State *L) {
  RawSocket *self = object_check(L, 1, &raw_socket_type);
  bool resets = lua_toboolean(L, 2);
  if (self->stream != NULL)
    stream_close(self->stream, resets);
  else if (self->socket != NULL)
    socket_close(self->socket, resets ? SOCKET_RESET : SOCKET_CLOSE);
  self->socket = NULL;
  wait_wake_all(&self->waiters, 0);
  return 0;
}

static int is_address(lua_State *L) {
  Address address;
  lua_pushboolean(L, address_parse(&address, argument_text(L, 1), 0));
  return 1;
}

/* service(name) gives the port that a name such as "http" stands for, or nothing. */
static int service(lua_State *L) {
  struct addrinfo hints = {.ai_family = AF_INET}, *found = NULL;
  if (getaddrinfo(NULL, argument_text(L, 1), &hints, &found) != 0) return 0;
  Address address;
  memcpy(&address.ip4, found->ai_addr, sizeof address.ip4);
  freeaddrinfo(found);
  lua_pushinteger(L, address_port(&address));
  return 1;
}

const ObjectType raw_socket_type = {.name = "lull.RawSocket",
                                    .metamethods =
                                        (const luaL_Reg[]){{"__gc", close_socket}, {NULL, NULL}}};

const luaL_Reg raw_socket_functions[] = {{"open", open_socket},
                                         {"bind", bind_socket},
                                         {"listen", listen_on_socket},
                                         {"accept", accept_socket},
                                         {"connect", connect_socket},
                                         {"attach", attach_stream},
                                         {"local_address", local_address},
                                         {"descriptor", descriptor},
                                         {"close", close_socket},
                                         {"is_address", is_address},
                                         {"service", service},
                                         {NULL, NULL}};

#include "bindings/io/net/listener.h"

#include <limits.h>
#include <stdlib.h>

#include "bindings/core/arguments.h"
#include "bindings/core/choice.h"
#include "bindings/io/net/connection.h"
#include "bindings/io/net/system.h"

/* While descriptors are out, a connection stays pending and every `accept` fails at once. */
#define PAUSE_AFTER_FAILURE (100 * MILLISECOND)

enum { LISTENER_NAME = 1, LISTENER_PREPARE, LISTENER_VALUES = LISTENER_PREPARE };

enum { SELF = 1 };

/* A member of `backlog`. */
typedef struct Pending {
  Link link;
  Socket *socket;
  Address peer;
} Pending;

static void on_pending(void *owner, int events) {
  (void)events;
  Listener *listener = owner;
  socket_wake_one(listener->socket, UV_READABLE, &listener->acceptors);
}

static void set_name(lua_State *L, Listener *listener, const Address *address) {
  int self = lua_gettop(L);
  listener->port = address_port(address);
  const char *name = address_push_host(L, address);
  if (address->any.sa_family != AF_UNIX) name = address_push_name(L, name, listener->port);
  lua_setiuservalue(L, self, LISTENER_NAME);
  listener->name = name;
  lua_settop(L, self);
}

/* Pushes a listener that is closed until it gets a socket. */
static Listener *push_listener(lua_State *L, int prepare) {
  Listener *listener = object_new(L, &listener_type, sizeof *listener, LISTENER_VALUES);
  list_init(&listener->closing);
  list_init(&listener->acceptors);
  list_init(&listener->backlog);
  lua_pushvalue(L, prepare);
  lua_setiuservalue(L, -2, LISTENER_PREPARE);
  return listener;
}

static int start_listening(Listener *listener, Network *network, Address *address,
                           bool reuses_port) {
  Socket *socket = NULL;
  int status = network_open_bound(network, SOCK_STREAM, reuses_port, address, &socket);
  if (status < 0) return status;
  socket_set_owner(socket, on_pending, listener);
  status = network->listen(socket);
  if (status == 0)
    listener->socket = socket;
  else
    socket_close(socket, SOCKET_CLOSE);
  return status;
}

int listener_open(lua_State *L) {
  Address address;
  int status = address_from_arguments(L, 1, &address);
  if (status < 0) return io_error_push(L, status, "%s", lua_tostring(L, 1));
  Network *network = network_of(L);
  lua_settop(L, 4);
  Listener *listener = push_listener(L, 3);
  set_name(L, listener, &address);
  status = start_listening(listener, network, &address, lua_toboolean(L, 4));
  if (status < 0) return io_error_push(L, status, "%s", listener->name);
  if (address.any.sa_family != AF_UNIX) set_name(L, listener, &address);
  return 1;
}

int listener_adopt(lua_State *L) {
  int descriptor = (int)argument_integer(L, 1, 0, INT_MAX);
  Network *network = network_of(L);
  lua_settop(L, 2);
  Listener *listener = push_listener(L, 2);
  listener->name = "";
  Address address = {0};
  int status = network->adopt(network, descriptor, &listener->socket);
  if (status == UV_EINVAL)
    return io_error_push_as(L, "EINVAL", "descriptor %d: the socket is not listening", descriptor);
  if (status == 0) status = network->local_address(listener->socket, &address);
  if (status < 0) return io_error_push(L, status, "descriptor %d", descriptor);
  socket_set_owner(listener->socket, on_pending, listener);
  set_name(L, listener, &address);
  return 1;
}

/* The backlog of a closed listener. */

/* The count is bounded, since clients may go on connecting meanwhile. */
static void keep_backlog(Listener *listener) {
  Socket *socket = listener->socket;
  for (int count = 0; count <= SOMAXCONN; count++) {
    Pending *pending = malloc(sizeof *pending);
    if (pending == NULL || socket->network->accept(socket, &pending->socket, &pending->peer) < 0) {
      free(pending);
      return;
    }
    list_append(&listener->backlog, &pending->link);
  }
}

static Socket *take_pending(Listener *listener, Address *peer) {
  Pending *pending = CONTAINER_OF(listener->backlog.next, Pending, link);
  Socket *socket = pending->socket;
  *peer = pending->peer;
  list_remove(&pending->link);
  free(pending);
  return socket;
}

static void drop_backlog(Listener *listener) {
  for (Link *link = listener->backlog.next, *next; link != &listener->backlog; link = next) {
    next = link->next;
    socket_close(CONTAINER_OF(link, Pending, link)->socket, SOCKET_RESET);
    free(link);
  }
  list_init(&listener->backlog);
}

int listener_count_server(lua_State *L) {
  Listener *listener = object_check(L, SELF, &listener_type);
  listener->servers += (int)argument_integer(L, 2, -1, 1);
  if (listener->servers == 0) drop_backlog(listener);
  return 0;
}

/* Accepting. */

static int accept_into(Listener *listener, Stream *stream, Address *peer) {
  if (listener_is_closed(listener)) return connection_attach(stream, take_pending(listener, peer));
  Socket *accepted = NULL;
  int status = listener->socket->network->accept(listener->socket, &accepted, peer);
  if (status == UV_EAGAIN) return socket_await(listener->socket, UV_READABLE);
  return status < 0 ? status : connection_attach(stream, accepted);
}

static int hand_over(lua_State *L, int self, Stream *stream, const Address *peer) {
  int accepted = lua_gettop(L);
  const char *host = address_push_host(L, peer);
  stream->port = address_port(peer);
  if (peer->any.sa_family != AF_UNIX) {
    address_push_name(L, host, stream->port);
    stream_rename(L, accepted);
  }
  lua_setiuservalue(L, accepted, STREAM_HOST);
  if (lua_getiuservalue(L, self, LISTENER_PREPARE) == LUA_TNIL) {
    lua_settop(L, accepted);
    return 1;
  }
  lua_pushvalue(L, accepted);
  lua_call(L, 1, LUA_MULTRET);
  return lua_gettop(L) - accepted;
}

/* The stream is made before the connection is accepted, so that no error can leak a descriptor. */
static void push_stream(lua_State *L, int self) {
  lua_getiuservalue(L, self, LISTENER_NAME);
  stream_new(L, SOURCE_PEER);
}

/* Accepts into the stream on top. Returns the count of the results, or 0 to wait. */
static int try_accept(lua_State *L, int self) {
  Listener *listener = lua_touserdata(L, self);
  if (listener_is_closed(listener) && list_is_empty(&listener->backlog))
    return io_error_push_closed(L, listener->name, "listener");
  Stream *stream = lua_touserdata(L, -1);
  Address peer;
  int status = accept_into(listener, stream, &peer);
  listener->has_failed = status < 0 && status != UV_EAGAIN;
  if (status == 0) return hand_over(L, self, stream, &peer);
  return status == UV_EAGAIN ? 0 : io_error_push(L, status, "%s", listener->name);
}

static int continue_accept(lua_State *L, Task *task);

static const WaitKind accept_kind = {
    .name = "a connection", .source = SOURCE_PEER, .hands_over = true, .finish = continue_accept};

static int continue_accept(lua_State *L, Task *task) {
  Listener *listener = lua_touserdata(L, SELF);
  int results = try_accept(L, SELF);
  if (results == 1) return 1;
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return results > 0 ? results : wait_on(L, task, &listener->acceptors, &accept_kind, listener);
}

static int method_accept(lua_State *L) {
  Listener *listener = object_check(L, SELF, &listener_type);
  Task *task = wait_enter(L);
  lua_settop(L, SELF);
  push_stream(L, SELF);
  if (!listener->has_failed || listener_is_closed(listener)) return continue_accept(L, task);
  wait_until(L, task, loop_deadline(task->loop, PAUSE_AFTER_FAILURE));
  return wait_on(L, task, &listener->closing, &accept_kind, listener);
}

static int select_accept(lua_State *L, int index, Choice *choice) {
  static const WaitKind kind = {.name = "a connection", .source = SOURCE_PEER};
  Listener *listener = lua_touserdata(L, index);
  Socket *socket = listener->socket;
  if (socket != NULL && !socket->network->is_ready(socket, UV_READABLE) &&
      socket_await(socket, UV_READABLE) == UV_EAGAIN)
    return select_wait(choice, &listener->acceptors, &kind, listener);
  push_stream(L, index);
  int results = try_accept(L, index);
  return results > 0 ? results : SELECT_AGAIN;
}

static int method_close(lua_State *L) {
  Listener *listener = object_check(L, SELF, &listener_type);
  if (!listener_is_closed(listener)) {
    if (listener->servers > 0) keep_backlog(listener);
    socket_close(listener->socket, SOCKET_CLOSE);
    listener->socket = NULL;
    wait_wake_all(&listener->acceptors, 0);
    wait_wake_all(&listener->closing, 0);
  }
  lua_pushboolean(L, true);
  return 1;
}

static int collect(lua_State *L) {
  Listener *listener = object_check(L, SELF, &listener_type);
  listener->servers = 0;
  drop_backlog(listener);
  return method_close(L);
}

static int index_field(lua_State *L) {
  return address_index_port(L, ((Listener *)object_check(L, SELF, &listener_type))->port);
}

static int describe(lua_State *L) {
  const Listener *listener = object_check(L, SELF, &listener_type);
  return handle_describe(L, listener_type.name, listener->name, listener_is_closed(listener));
}

static const luaL_Reg methods[] = {
    {"accept", method_accept}, {"close", method_close}, {NULL, NULL}};

static const luaL_Reg metamethods[] = {{"__index", index_field},
                                       {"__close", method_close},
                                       {"__gc", collect},
                                       {"__tostring", describe},
                                       {NULL, NULL}};

const ObjectType listener_type = {.name = "lull.Listener",
                                  .methods = methods,
                                  .metamethods = metamethods,
                                  .select = select_accept};

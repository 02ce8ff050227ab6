/* A datagram stays with the network until a task takes it, so cancelling loses none. */
#include "bindings/io/net/udp.h"

#include "bindings/core/arguments.h"
#include "bindings/io/io_error.h"
#include "bindings/io/net/system.h"
#include "runtime/scheduler/wait.h"

#define LARGEST_DATAGRAM 65536

/* The stack of `send`, and of the other methods. */
enum { SELF = 1, DATA, HOST, PORT };

typedef struct Udp {
  const ObjectType *type;
  Socket *socket;   /* NULL once closed */
  const char *name; /* its one user value */
  List receivers, senders;
  int port;
} Udp;

static void on_ready(void *owner, int events) {
  Udp *udp = owner;
  if ((events & UV_READABLE) != 0) socket_wake_one(udp->socket, UV_READABLE, &udp->receivers);
  if ((events & UV_WRITABLE) != 0) socket_wake_one(udp->socket, UV_WRITABLE, &udp->senders);
}

int udp_open(lua_State *L) {
  Address address;
  int status = address_from_arguments(L, 1, &address);
  Network *network = network_of(L);
  Udp *udp = object_new(L, &udp_type, sizeof *udp, 1);
  list_init(&udp->receivers);
  list_init(&udp->senders);
  if (status == 0) status = network_open_bound(network, SOCK_DGRAM, false, &address, &udp->socket);
  if (status == 0) socket_set_owner(udp->socket, on_ready, udp);
  udp->port = address_port(&address);
  udp->name = address_push_name(L, lua_tostring(L, 1), udp->port);
  lua_setiuservalue(L, -2, 1);
  return status < 0 ? io_error_push(L, status, "%s", udp->name) : 1;
}

static int continue_receive(lua_State *L, Task *task) {
  static const WaitKind kind = {
      .name = "a datagram", .source = SOURCE_PEER, .hands_over = true, .finish = continue_receive};
  Udp *udp = lua_touserdata(L, SELF);
  int status = IO_ERROR_CLOSED;
  if (udp->socket != NULL) {
    char data[LARGEST_DATAGRAM];
    Address sender;
    ssize_t size = udp->socket->network->receive(udp->socket, data, sizeof data, &sender);
    if (size >= 0) {
      lua_pushlstring(L, data, (size_t)size);
      address_push_host(L, &sender);
      lua_pushinteger(L, address_port(&sender));
      return 3;
    }
    status = size == UV_EAGAIN ? socket_await(udp->socket, UV_READABLE) : (int)size;
  }
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  if (status == IO_ERROR_CLOSED) return io_error_push_closed(L, udp->name, "socket");
  if (status != UV_EAGAIN) return io_error_push(L, status, "%s", udp->name);
  return wait_on(L, task, &udp->receivers, &kind, udp);
}

static int method_receive(lua_State *L) {
  object_check(L, SELF, &udp_type);
  return continue_receive(L, wait_enter(L));
}

static int send_to(const Udp *udp, const char *data, size_t size, const Address *to) {
  struct iovec piece = {(char *)data, size};
  ssize_t sent = udp->socket->network->send(udp->socket, &piece, 1, to);
  if (sent == UV_EAGAIN) return socket_await(udp->socket, UV_WRITABLE);
  return sent < 0 ? (int)sent : 0;
}

static int continue_send(lua_State *L, Task *task) {
  static const WaitKind kind = {
      .name = "room to send a datagram", .source = SOURCE_PEER, .finish = continue_send};
  Udp *udp = lua_touserdata(L, SELF);
  size_t size = 0;
  const char *data = argument_bytes(L, DATA, &size);
  Address to;
  int status = address_from_arguments(L, HOST, &to);
  if (udp->socket == NULL) return io_error_push_closed(L, udp->name, "socket");
  if (status == 0) status = send_to(udp, data, size, &to);
  if (status == UV_EAGAIN) {
    return wait_on(L, task, &udp->senders, &kind, udp);
  }
  if (status < 0) {
    const char *name = address_push_name(L, lua_tostring(L, HOST), (int)lua_tointeger(L, PORT));
    return io_error_push(L, status, "%s", name);
  }
  lua_pushboolean(L, true);
  return 1;
}

int udp_send(lua_State *L) {
  object_check(L, SELF, &udp_type);
  return continue_send(L, wait_enter(L));
}

static int method_close(lua_State *L) {
  Udp *udp = object_check(L, SELF, &udp_type);
  if (udp->socket != NULL) {
    socket_close(udp->socket, SOCKET_CLOSE);
    udp->socket = NULL;
    wait_wake_all(&udp->receivers, 0);
    wait_wake_all(&udp->senders, 0);
  }
  lua_pushboolean(L, true);
  return 1;
}

static int index_field(lua_State *L) {
  return address_index_port(L, ((Udp *)object_check(L, SELF, &udp_type))->port);
}

static int describe(lua_State *L) {
  const Udp *udp = object_check(L, SELF, &udp_type);
  return handle_describe(L, udp_type.name, udp->name, udp->socket == NULL);
}

static const luaL_Reg methods[] = {
    {"receive", method_receive}, {"close", method_close}, {NULL, NULL}};

static const luaL_Reg metamethods[] = {{"__index", index_field},
                                       {"__close", method_close},
                                       {"__gc", method_close},
                                       {"__tostring", describe},
                                       {NULL, NULL}};

const ObjectType udp_type = {.name = "lull.Udp", .methods = methods, .metamethods = metamethods};

/* UDP sockets. A datagram stays with the system until a task takes it, so cancelling loses none. */
#include <errno.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/io/io_error.h"
#include "bindings/io/net/address.h"
#include "bindings/io/net/net.h"
#include "runtime/scheduler/wait.h"
#include "runtime/work/watch.h"

#define LARGEST_DATAGRAM 65536

/* The stack of `send`, and of the other methods. */
enum { SELF = 1, DATA, HOST, PORT };

typedef struct Udp {
  const ObjectType *type;
  Watch *watch;     /* NULL once closed */
  const char *name; /* its one user value */
  List receivers, senders;
  int port;
} Udp;

static void on_ready(void *owner, int events) {
  Udp *udp = owner;
  if ((events & UV_READABLE) != 0) wait_wake_all(&udp->receivers, 0);
  if ((events & UV_WRITABLE) != 0) wait_wake_all(&udp->senders, 0);
}

static int open_bound(Udp *udp, uv_loop_t *uv, Address *address) {
  int descriptor = address_open_socket(address, SOCK_DGRAM);
  if (descriptor < 0) return descriptor;
  int status = address_bind(address, descriptor);
  if (status == 0) status = watch_open(uv, descriptor, on_ready, udp, &udp->watch);
  if (status < 0) close(descriptor);
  return status;
}

int net_udp(lua_State *L) {
  Address address;
  int status = address_from_arguments(L, 1, &address);
  uv_loop_t *uv = loop_open_io(L, loop_of(L));
  Udp *udp = object_new(L, &udp_type, sizeof *udp, 1);
  list_init(&udp->receivers);
  list_init(&udp->senders);
  if (status == 0) status = open_bound(udp, uv, &address);
  udp->port = address_port(&address);
  udp->name = address_push_name(L, lua_tostring(L, 1), udp->port);
  lua_setiuservalue(L, -2, 1);
  return status < 0 ? io_error_push(L, status, "%s", udp->name) : 1;
}

/* What to do after a system call has failed: UV_EAGAIN to wait, or the error. */
static int await_or_error(const Udp *udp, int event) {
  return errno == EAGAIN || errno == EINTR ? watch_await(udp->watch, event) : -errno;
}

static int continue_receive(lua_State *L, Task *task) {
  static const WaitKind kind = {
      .name = "a datagram", .source = SOURCE_PEER, .hands_over = true, .finish = continue_receive};
  Udp *udp = lua_touserdata(L, SELF);
  int status = IO_ERROR_CLOSED;
  if (udp->watch != NULL) {
    char data[LARGEST_DATAGRAM];
    Address sender = ADDRESS_ROOM;
    ssize_t size =
        recvfrom(udp->watch->descriptor, data, sizeof data, 0, &sender.any, &sender.size);
    if (size >= 0) {
      lua_pushlstring(L, data, (size_t)size);
      address_push_host(L, &sender);
      lua_pushinteger(L, address_port(&sender));
      return 3;
    }
    status = await_or_error(udp, UV_READABLE);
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
  ssize_t sent = sendto(udp->watch->descriptor, data, size, MSG_NOSIGNAL, &to->any, to->size);
  return sent < 0 ? await_or_error(udp, UV_WRITABLE) : 0;
}

static int continue_send(lua_State *L, Task *task) {
  static const WaitKind kind = {
      .name = "room to send a datagram", .source = SOURCE_PEER, .finish = continue_send};
  Udp *udp = lua_touserdata(L, SELF);
  size_t size = 0;
  const char *data = argument_bytes(L, DATA, &size);
  Address to;
  int status = address_from_arguments(L, HOST, &to);
  if (udp->watch == NULL) return io_error_push_closed(L, udp->name, "socket");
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

int net_send(lua_State *L) {
  object_check(L, SELF, &udp_type);
  return continue_send(L, wait_enter(L));
}

static int method_close(lua_State *L) {
  Udp *udp = object_check(L, SELF, &udp_type);
  if (udp->watch != NULL) {
    watch_close(udp->watch);
    udp->watch = NULL;
    on_ready(udp, UV_READABLE | UV_WRITABLE);
  }
  lua_pushboolean(L, true);
  return 1;
}

static int index_field(lua_State *L) {
  return net_index_port(L, ((Udp *)object_check(L, SELF, &udp_type))->port);
}

static int describe(lua_State *L) {
  const Udp *udp = object_check(L, SELF, &udp_type);
  return handle_describe(L, udp_type.name, udp->name, udp->watch == NULL);
}

static const luaL_Reg methods[] = {
    {"receive", method_receive}, {"close", method_close}, {NULL, NULL}};

static const luaL_Reg metamethods[] = {{"__index", index_field},
                                       {"__close", method_close},
                                       {"__gc", method_close},
                                       {"__tostring", describe},
                                       {NULL, NULL}};

const ObjectType udp_type = {.name = "lull.Udp", .methods = methods, .metamethods = metamethods};

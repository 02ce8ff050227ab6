#include "bindings/io/net/listener.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bindings/core/choice.h"
#include "bindings/io/net/address.h"
#include "bindings/io/net/net.h"
#include "bindings/io/tls/tls.h"
#include "runtime/work/watch.h"

/* While descriptors are out, a connection stays pending and every `accept` fails at once. */
#define PAUSE_AFTER_FAILURE (100 * MILLISECOND)

enum { LISTENER_NAME = 1, LISTENER_TLS, LISTENER_VALUES = LISTENER_TLS };

enum { SELF = 1 };

static void on_pending(void *owner, int events) {
  (void)events;
  wait_wake_all(&((Listener *)owner)->acceptors, 0);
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

static void note_file(Listener *listener) {
  struct stat file;
  if (lstat(listener->name, &file) < 0) return;
  listener->device = file.st_dev;
  listener->inode = file.st_ino;
}

/* By now the path may be another program's socket, or be relative to another folder. */
static void remove_file(const Listener *listener) {
  struct stat file;
  if (listener->inode == 0 || lstat(listener->name, &file) < 0) return;
  if (file.st_dev == listener->device && file.st_ino == listener->inode) unlink(listener->name);
}

/* Whether the path is a socket that nothing is bound to, as a killed server leaves it. A datagram
 * socket does the asking, so that a live server sees no connection. */
static bool is_abandoned(const Address *address) {
  struct stat file;
  if (lstat(address->local.sun_path, &file) < 0 || !S_ISSOCK(file.st_mode)) return false;
  int probe = address_open_socket(address, SOCK_DGRAM);
  if (probe < 0) return false;
  bool is_refused = connect(probe, &address->any, address->size) < 0 && errno == ECONNREFUSED;
  close(probe);
  return is_refused;
}

/* The connections of the port's last server may linger for a minute. */
static int claim_port(int descriptor, Address *address) {
  if (setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0) return -errno;
  return address_bind(address, descriptor);
}

static int claim_path(Listener *listener, int descriptor, Address *address) {
  if (is_abandoned(address)) unlink(address->local.sun_path);
  int status = address_bind(address, descriptor);
  if (status == 0) note_file(listener);
  return status;
}

static int start_listening(Listener *listener, uv_loop_t *uv, Address *address) {
  int descriptor = address_open_socket(address, SOCK_STREAM);
  if (descriptor < 0) return descriptor;
  int status = address->any.sa_family == AF_UNIX ? claim_path(listener, descriptor, address)
                                                 : claim_port(descriptor, address);
  if (status == 0 && listen(descriptor, SOMAXCONN) < 0) status = -errno;
  if (status == 0) status = watch_open(uv, descriptor, on_pending, listener, &listener->watch);
  if (status == 0) return 0;
  remove_file(listener);
  close(descriptor);
  return status;
}

int net_listen(lua_State *L) {
  Address address;
  int status = address_from_arguments(L, 1, &address);
  if (status < 0) return io_error_push(L, status, "%s", lua_tostring(L, 1));
  uv_loop_t *uv = loop_open_io(L, loop_of(L));
  lua_settop(L, 3);
  Listener *listener = object_new(L, &listener_type, sizeof *listener, LISTENER_VALUES);
  list_init(&listener->closing);
  list_init(&listener->acceptors);
  lua_pushvalue(L, 3);
  lua_setiuservalue(L, -2, LISTENER_TLS);
  set_name(L, listener, &address);
  status = start_listening(listener, uv, &address);
  if (status < 0) return io_error_push(L, status, "%s", listener->name);
  if (address.any.sa_family != AF_UNIX) set_name(L, listener, &address);
  return 1;
}

/* Accepting. */

/* Linux gives `accept` the errors of a connection that broke while it was pending. */
static bool concerns_one_connection(int error) {
  return error == EAGAIN || error == EINTR || error == ECONNABORTED || error == EPROTO ||
         error == ENETDOWN || error == ENETUNREACH || error == EHOSTDOWN || error == EHOSTUNREACH;
}

static int accept_into(Listener *listener, Stream *stream, Address *peer) {
  Watch *watch = listener->watch;
  int descriptor = accept4(watch->descriptor, &peer->any, &peer->size, SOCK_CLOEXEC);
  if (descriptor < 0) {
    int error = errno;
    /* It fails for want of a descriptor even when no connection is pending. */
    bool is_real = !concerns_one_connection(error) && watch_is_ready(watch, UV_READABLE);
    return is_real ? -error : watch_await(watch, UV_READABLE);
  }
  int status = stream_attach_descriptor(stream, descriptor, DESCRIPTOR_SOCKET);
  if (status < 0) close(descriptor);
  return status;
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
  int status = 0;
  if (lua_getiuservalue(L, self, LISTENER_TLS) != LUA_TNIL) status = tls_start(L, -1, stream, NULL);
  lua_settop(L, accepted);
  return status == 0 ? 1 : io_error_push(L, status, "%s", stream->name);
}

/* The stream is made before the connection is accepted, so that no error can leak a descriptor. */
static void push_stream(lua_State *L, int self) {
  lua_getiuservalue(L, self, LISTENER_NAME);
  stream_new(L, SOURCE_PEER);
}

/* Accepts into the stream on top. Returns the count of the results, or 0 to wait. */
static int try_accept(lua_State *L, int self) {
  Listener *listener = lua_touserdata(L, self);
  if (listener_is_closed(listener)) return io_error_push_closed(L, listener->name, "listener");
  Stream *stream = lua_touserdata(L, -1);
  Address peer = ADDRESS_ROOM;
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
  if (!listener_is_closed(listener) && !watch_is_ready(listener->watch, UV_READABLE) &&
      watch_await(listener->watch, UV_READABLE) == UV_EAGAIN)
    return select_wait(choice, &listener->acceptors, &kind, listener);
  push_stream(L, index);
  int results = try_accept(L, index);
  return results > 0 ? results : SELECT_AGAIN;
}

static int method_close(lua_State *L) {
  Listener *listener = object_check(L, SELF, &listener_type);
  if (!listener_is_closed(listener)) {
    remove_file(listener);
    watch_close(listener->watch);
    listener->watch = NULL;
    wait_wake_all(&listener->acceptors, 0);
    wait_wake_all(&listener->closing, 0);
  }
  lua_pushboolean(L, true);
  return 1;
}

static int index_field(lua_State *L) {
  return net_index_port(L, ((Listener *)object_check(L, SELF, &listener_type))->port);
}

static int describe(lua_State *L) {
  const Listener *listener = object_check(L, SELF, &listener_type);
  return handle_describe(L, listener_type.name, listener->name, listener_is_closed(listener));
}

static const luaL_Reg methods[] = {
    {"accept", method_accept}, {"close", method_close}, {NULL, NULL}};

static const luaL_Reg metamethods[] = {{"__index", index_field},
                                       {"__close", method_close},
                                       {"__gc", method_close},
                                       {"__tostring", describe},
                                       {NULL, NULL}};

const ObjectType listener_type = {.name = "lull.Listener",
                                  .methods = methods,
                                  .metamethods = metamethods,
                                  .select = select_accept};

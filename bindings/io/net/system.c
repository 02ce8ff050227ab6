#include "bindings/io/net/system.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "bindings/io/net/linger.h"
#include "bindings/io/net/resolve.h"
#include "bindings/io/net/socket_file.h"
#include "runtime/platform/sockets.h"
#include "runtime/scheduler/loop.h"
#include "runtime/work/watch.h"

typedef struct SystemNetwork {
  Network network;
  uv_loop_t *uv;
  List sockets;
  LingerSet lingering;
  ExitHook at_exit;
  bool has_ended; /* the program has, so nothing lingers any more */
} SystemNetwork;

typedef struct SystemSocket {
  Socket socket;
  Link link;
  Watch *watch;
  SocketFile *file; /* or NULL */
  int family, type;
  int error; /* that broke the connection: the system gives it only once, to whichever call is next
              */
  bool is_shut_down;
} SystemSocket;

static int status_of(int result) { return result < 0 ? -errno : 0; }

static int set_flag(int descriptor, int level, int name, int value) {
  return status_of(setsockopt(descriptor, level, name, &value, sizeof value));
}

/* Gives the value of an option at the level of the socket, or an error. */
static int get_flag(int descriptor, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(descriptor, SOL_SOCKET, name, &value, &size) < 0 ? -errno : value;
}

/* Making and closing. */

static void on_ready(void *owner, int events) {
  const Socket *socket = owner;
  socket->ready(socket->owner, events);
}

/* If this fails, the descriptor is still the caller's. */
static int wrap(Network *network, int descriptor, int family, int type, Socket **result) {
  SystemNetwork *system = (SystemNetwork *)network;
  SystemSocket *self = malloc(sizeof *self);
  if (self == NULL) return UV_ENOMEM;
  *self = (SystemSocket){
      .socket = {.network = network, .descriptor = descriptor}, .family = family, .type = type};
  int status = watch_open(system->uv, descriptor, on_ready, self, &self->watch);
  if (status < 0) {
    free(self);
    return status;
  }
  list_append(&system->sockets, &self->link);
  *result = &self->socket;
  return 0;
}

/* A listener's connections inherit its options. */
static int set_defaults(int descriptor, int family, int type) {
  int status = family == AF_INET6 ? set_flag(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0) : 0;
  if (status < 0 || family == AF_UNIX || type != SOCK_STREAM) return status;
  return set_flag(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
}

/* After a call has failed: whether it lacked a descriptor, and one has been freed for it. */
static bool frees_descriptor(Network *network) {
  if (errno != EMFILE && errno != ENFILE) return false;
  return linger_release_one(&((SystemNetwork *)network)->lingering);
}

static int system_open(Network *network, int family, int type, Socket **result) {
  int descriptor = socket(family, type | SOCK_CLOEXEC, 0);
  if (descriptor < 0 && frees_descriptor(network))
    descriptor = socket(family, type | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return -errno;
  int status = set_defaults(descriptor, family, type);
  if (status == 0) status = wrap(network, descriptor, family, type, result);
  if (status < 0) close(descriptor);
  return status;
}

static bool is_in_use(const SystemNetwork *system, int descriptor) {
  for (const Link *each = system->sockets.next; each != &system->sockets; each = each->next)
    if (CONTAINER_OF(each, SystemSocket, link)->socket.descriptor == descriptor) return true;
  return false;
}

static int check_listening(int descriptor, int family) {
  int listens = get_flag(descriptor, SO_ACCEPTCONN);
  if (listens <= 0) return listens < 0 ? listens : UV_EINVAL;
  if (get_flag(descriptor, SO_TYPE) != SOCK_STREAM) return UV_EPROTOTYPE;
  if (family != AF_INET && family != AF_INET6) return family == AF_UNIX ? 0 : UV_EAFNOSUPPORT;
  return set_flag(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
}

/* A standard descriptor is copied: once it was closed, any other file could get its number. */
static int system_adopt(Network *network, int given, Socket **result) {
  int family = get_flag(given, SO_DOMAIN);
  int status = check_listening(given, family);
  if (status < 0) return status;
  if (is_in_use((SystemNetwork *)network, given)) return UV_EBUSY;
  int descriptor = given > STDERR_FILENO ? given : dup(given);
  if (descriptor < 0) return -errno;
  status = status_of(fcntl(descriptor, F_SETFD, FD_CLOEXEC));
  if (status == 0) status = wrap(network, descriptor, family, SOCK_STREAM, result);
  if (status < 0 && descriptor != given) close(descriptor);
  return status;
}

static void system_close(Socket *socket, SocketEnd end) {
  SystemSocket *self = (SystemSocket *)socket;
  SystemNetwork *system = (SystemNetwork *)socket->network;
  if (end == SOCKET_RESET) {
    struct linger reset = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(socket->descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  }
  socket_file_remove(self->file);
  if ((end == SOCKET_DELIVER || end == SOCKET_LINGER) && self->error == 0 && !system->has_ended)
    linger_close(
        &system->lingering, self->watch,
        (LingerTerms){.is_tcp = self->family != AF_UNIX, .awaits_peer = end == SOCKET_LINGER});
  else
    watch_close(self->watch);
  list_remove(&self->link);
  free(self);
}

/* Listening and connecting. */

static int system_set_option(Socket *socket, SocketOption option) {
  static const int names[] = {[SOCKET_REUSE_PORT] = SO_REUSEPORT};
  return set_flag(socket->descriptor, SOL_SOCKET, names[option], 1);
}

/* Without SO_REUSEADDR, the connections of a port's last server would hold it for a minute. */
static int system_bind(Socket *socket, const Address *address) {
  SystemSocket *self = (SystemSocket *)socket;
  int descriptor = socket->descriptor;
  if (address->any.sa_family == AF_UNIX) return socket_file_bind(descriptor, address, &self->file);
  int status = self->type == SOCK_STREAM ? set_flag(descriptor, SOL_SOCKET, SO_REUSEADDR, 1) : 0;
  return status < 0 ? status : status_of(bind(descriptor, &address->any, address->size));
}

static int system_local_address(Socket *socket, Address *address) {
  *address = ADDRESS_ROOM;
  return status_of(getsockname(socket->descriptor, &address->any, &address->size));
}

static int system_listen(Socket *socket) {
  return status_of(listen(socket->descriptor, SOMAXCONN));
}

static bool system_is_ready(Socket *socket, int event) {
  return watch_is_ready(((SystemSocket *)socket)->watch, event);
}

static int system_await(Socket *socket, int event) {
  return watch_await(((SystemSocket *)socket)->watch, event);
}

/* Linux gives `accept` the errors of a connection that broke while it was pending. */
static bool concerns_one_connection(int error) {
  return error == EAGAIN || error == EINTR || error == ECONNABORTED || error == EPROTO ||
         error == ENETDOWN || error == ENETUNREACH || error == EHOSTDOWN || error == EHOSTUNREACH;
}

static int system_accept(Socket *listener, Socket **result, Address *peer) {
  *peer = ADDRESS_ROOM;
  int descriptor = accept4(listener->descriptor, &peer->any, &peer->size, SOCK_CLOEXEC);
  if (descriptor < 0 && frees_descriptor(listener->network))
    descriptor = accept4(listener->descriptor, &peer->any, &peer->size, SOCK_CLOEXEC);
  if (descriptor < 0) {
    int error = errno;
    /* It fails for want of a descriptor even when no connection is pending. */
    bool is_real = !concerns_one_connection(error) && system_is_ready(listener, UV_READABLE);
    return is_real ? -error : UV_EAGAIN;
  }
  int status =
      wrap(listener->network, descriptor, ((SystemSocket *)listener)->family, SOCK_STREAM, result);
  if (status < 0) close(descriptor);
  return status;
}

static int system_connect(Socket *socket, const Address *address) {
  if (address != NULL) return status_of(connect(socket->descriptor, &address->any, address->size));
  if (!system_is_ready(socket, UV_WRITABLE)) return -EINPROGRESS;
  return -abs(get_flag(socket->descriptor, SO_ERROR));
}

/* Moving bytes. */

static ssize_t count_or_error(Socket *socket, ssize_t count) {
  SystemSocket *self = (SystemSocket *)socket;
  if (count >= 0) return count;
  if (errno == EAGAIN || errno == EINTR) return UV_EAGAIN;
  if (self->error == 0) self->error = -errno;
  return -errno;
}

static ssize_t system_send(Socket *socket, const struct iovec *pieces, int count,
                           const Address *to) {
  int descriptor = socket->descriptor;
  if (count == 1 && to == NULL)
    return count_or_error(socket,
                          send(descriptor, pieces->iov_base, pieces->iov_len, MSG_NOSIGNAL));
  struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = (size_t)count};
  if (to != NULL) message.msg_name = (void *)&to->any, message.msg_namelen = to->size;
  return count_or_error(socket, sendmsg(descriptor, &message, MSG_NOSIGNAL));
}

static ssize_t system_receive(Socket *socket, char *into, size_t size, Address *from) {
  int descriptor = socket->descriptor;
  if (from != NULL) {
    *from = ADDRESS_ROOM;
    return count_or_error(socket, recvfrom(descriptor, into, size, 0, &from->any, &from->size));
  }
  ssize_t count = count_or_error(socket, recv(descriptor, into, size, 0));
  int error = ((SystemSocket *)socket)->error;
  return count == 0 && (error == UV_ECONNRESET || error == UV_ETIMEDOUT) ? error : count;
}

/* What has broken the connection, or 0. */
static int find_error(SystemSocket *self) {
  if (self->error == 0) self->error = -abs(get_flag(self->socket.descriptor, SO_ERROR));
  return self->error;
}

/* The system calls a broken connection "not connected", which hides the cause. */
static int system_shutdown(Socket *socket) {
  SystemSocket *self = (SystemSocket *)socket;
  int status = status_of(shutdown(socket->descriptor, SHUT_WR));
  self->is_shut_down = status == 0;
  return status == UV_ENOTCONN && find_error(self) < 0 ? self->error : status;
}

/* A Unix socket is reset exactly when its peer closes with input unread, but does not say how much
 * that was. */
static int system_find_loss(Socket *socket, size_t ignored) {
  SystemSocket *self = (SystemSocket *)socket;
  int error = find_error(self);
  if (error == 0) return 0;
  if (self->family == AF_UNIX) return error == UV_ECONNRESET && ignored == 0 ? error : 0;
  return socket_count_unacknowledged(socket->descriptor) > ignored + self->is_shut_down ? error : 0;
}

/* The end of the program. */

/* Exiting closes the sockets that are still open, with the same danger to their output. */
static void finish(SystemNetwork *system) {
  if (system->has_ended) return;
  system->has_ended = true;
  for (Link *link = system->sockets.next; link != &system->sockets; link = link->next) {
    const SystemSocket *each = CONTAINER_OF(link, SystemSocket, link);
    if (each->socket.has_sent_all && each->family != AF_UNIX)
      linger_include(&system->lingering, each->socket.descriptor);
  }
  linger_finish(&system->lingering);
}

static void on_exit_hook(ExitHook *hook) { finish(CONTAINER_OF(hook, SystemNetwork, at_exit)); }

static int collect(lua_State *L) {
  SystemNetwork *system = lua_touserdata(L, 1);
  list_remove(&system->at_exit.link);
  finish(system);
  return 0;
}

static const Network functions = {.open = system_open,
                                  .adopt = system_adopt,
                                  .set_option = system_set_option,
                                  .bind = system_bind,
                                  .local_address = system_local_address,
                                  .listen = system_listen,
                                  .accept = system_accept,
                                  .connect = system_connect,
                                  .send = system_send,
                                  .receive = system_receive,
                                  .shutdown = system_shutdown,
                                  .find_loss = system_find_loss,
                                  .await = system_await,
                                  .is_ready = system_is_ready,
                                  .close = system_close,
                                  .resolve = net_resolve};

/* It lives in the registry, under the address of `functions`. All that can raise comes before the
 * loop learns of it. */
static SystemNetwork *create(lua_State *L, uv_loop_t *uv) {
  SystemNetwork *system = lua_newuserdatauv(L, sizeof *system, 0);
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, collect);
  lua_setfield(L, -2, "__gc");
  lua_pushvalue(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &functions);
  *system = (SystemNetwork){
      .network = functions, .uv = uv, .at_exit = {.run = on_exit_hook, .blocks = true}};
  list_init(&system->sockets);
  linger_init(&system->lingering, uv);
  loop_at_exit(loop_find(L), &system->at_exit);
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
  return system;
}

Network *network_of(lua_State *L) {
  uv_loop_t *uv = loop_open_io(L, loop_find(L));
  Network *network = network_find_simulated(L);
  if (network != NULL) return network;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &functions);
  SystemNetwork *system = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return &(system != NULL ? system : create(L, uv))->network;
}

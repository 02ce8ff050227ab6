#include "bindings/io/net/system.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "bindings/io/net/net.h"
#include "bindings/io/net/socket_file.h"
#include "runtime/scheduler/loop.h"
#include "runtime/work/watch.h"

typedef struct SystemNetwork {
  Network network;
  uv_loop_t *uv;
  List sockets;
} SystemNetwork;

typedef struct SystemSocket {
  Socket socket;
  Link link;
  Watch *watch;
  SocketFile *file; /* or NULL */
  int type;
  bool was_reset; /* the system says so once, and if a send hears it, a receive sees a plain end */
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
static int wrap(Network *network, int descriptor, int type, Socket **result) {
  SystemNetwork *system = (SystemNetwork *)network;
  SystemSocket *self = malloc(sizeof *self);
  if (self == NULL) return UV_ENOMEM;
  *self = (SystemSocket){.socket = {.network = network, .descriptor = descriptor}, .type = type};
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

static int system_open(Network *network, int family, int type, Socket **result) {
  int descriptor = socket(family, type | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return -errno;
  int status = set_defaults(descriptor, family, type);
  if (status == 0) status = wrap(network, descriptor, type, result);
  if (status < 0) close(descriptor);
  return status;
}

static bool is_in_use(const SystemNetwork *system, int descriptor) {
  for (const Link *each = system->sockets.next; each != &system->sockets; each = each->next)
    if (CONTAINER_OF(each, SystemSocket, link)->socket.descriptor == descriptor) return true;
  return false;
}

static int check_listening(int descriptor) {
  int listens = get_flag(descriptor, SO_ACCEPTCONN);
  if (listens <= 0) return listens < 0 ? listens : UV_EINVAL;
  if (get_flag(descriptor, SO_TYPE) != SOCK_STREAM) return UV_EPROTOTYPE;
  int family = get_flag(descriptor, SO_DOMAIN);
  if (family != AF_INET && family != AF_INET6) return family == AF_UNIX ? 0 : UV_EAFNOSUPPORT;
  return set_flag(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
}

/* A standard descriptor is copied: once it was closed, any other file could get its number. */
static int system_adopt(Network *network, int given, Socket **result) {
  int status = check_listening(given);
  if (status < 0) return status;
  if (is_in_use((SystemNetwork *)network, given)) return UV_EBUSY;
  int descriptor = given > STDERR_FILENO ? given : dup(given);
  if (descriptor < 0) return -errno;
  status = status_of(fcntl(descriptor, F_SETFD, FD_CLOEXEC));
  if (status == 0) status = wrap(network, descriptor, SOCK_STREAM, result);
  if (status < 0 && descriptor != given) close(descriptor);
  return status;
}

static void system_close(Socket *socket, SocketEnd end) {
  SystemSocket *self = (SystemSocket *)socket;
  if (end == SOCKET_RESET) {
    struct linger reset = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(socket->descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  }
  socket_file_remove(self->file);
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
  if (descriptor < 0) {
    int error = errno;
    /* It fails for want of a descriptor even when no connection is pending. */
    bool is_real = !concerns_one_connection(error) && system_is_ready(listener, UV_READABLE);
    return is_real ? -error : UV_EAGAIN;
  }
  int status = wrap(listener->network, descriptor, SOCK_STREAM, result);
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
  if (count >= 0) return count;
  if (errno == ECONNRESET) ((SystemSocket *)socket)->was_reset = true;
  return errno == EINTR ? UV_EAGAIN : -errno;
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
  return count == 0 && ((SystemSocket *)socket)->was_reset ? UV_ECONNRESET : count;
}

static int system_shutdown(Socket *socket) {
  return status_of(shutdown(socket->descriptor, SHUT_WR));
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
                                  .await = system_await,
                                  .is_ready = system_is_ready,
                                  .close = system_close,
                                  .resolve = net_resolve};

/* It lives in the registry, under the address of `functions`. */
static SystemNetwork *create(lua_State *L, uv_loop_t *uv) {
  SystemNetwork *system = lua_newuserdatauv(L, sizeof *system, 0);
  *system = (SystemNetwork){.network = functions, .uv = uv};
  list_init(&system->sockets);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &functions);
  return system;
}

Network *network_of(lua_State *L) {
  uv_loop_t *uv = loop_open_io(L, loop_find(L));
  Network *network = network_find(L);
  if (network != NULL) return network;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &functions);
  SystemNetwork *system = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return &(system != NULL ? system : create(L, uv))->network;
}

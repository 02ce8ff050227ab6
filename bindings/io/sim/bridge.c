#include "bindings/io/sim/bridge.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bindings/io/net/connection.h"
#include "bindings/io/sim/sockets.h"
#include "runtime/platform/peer.h"
#include "runtime/work/watch.h"

struct Bridge {
  Link link;
  Loop *loop;
  Socket *socket;
  Address path;    /* of the listener */
  int listener;    /* until the library has connected; then -1 */
  Watch *watch;    /* of the bridge's end, from then on */
  int library_end; /* valid for as long as the bridge's end has not met the end of input */
  Bytes inbound;   /* received, and not yet passed to the library */
  Bytes outbound;  /* from the library, and not yet sent */
  bool has_all_input;
};

static void close_listener(Bridge *self) {
  if (self->listener < 0) return;
  if (self->path.size > 0) (void)unlink(self->path.local.sun_path);
  close(self->listener);
  self->listener = -1;
}

static void close_bridge(Bridge *self, SocketEnd end) {
  socket_close(self->socket, end);
  close_listener(self);
  if (self->watch != NULL) watch_close(self->watch);
  bytes_clear(&self->inbound);
  bytes_clear(&self->outbound);
  list_remove(&self->link);
  free(self);
}

/* These give UV_EAGAIN once they have asked for an event, and else why the bridge must end. */

static int pass_input(Bridge *self) {
  char chunk[STREAM_CHUNK];
  while (!self->has_all_input) {
    if (self->inbound.size == 0) {
      ssize_t count = self->socket->network->receive(self->socket, chunk, sizeof chunk, NULL);
      if (count < 0)
        return count == UV_EAGAIN ? socket_await(self->socket, UV_READABLE) : (int)count;
      if (!bytes_append(&self->inbound, chunk, (size_t)count)) return UV_ENOMEM;
      self->has_all_input = count == 0;
      if (count == 0) break;
    }
    ssize_t sent =
        send(self->watch->descriptor, self->inbound.data, self->inbound.size, MSG_NOSIGNAL);
    if (sent < 0) return errno == EAGAIN ? watch_await(self->watch, UV_WRITABLE) : -errno;
    bytes_consume(&self->inbound, (size_t)sent);
  }
  (void)shutdown(self->watch->descriptor, SHUT_WR); /* if the library has gone, a read says so */
  return UV_EAGAIN;
}

static int pass_output(Bridge *self) {
  char chunk[STREAM_CHUNK];
  for (;;) {
    if (self->outbound.size == 0) {
      ssize_t count = recv(self->watch->descriptor, chunk, sizeof chunk, 0);
      if (count < 0) return errno == EAGAIN ? watch_await(self->watch, UV_READABLE) : -errno;
      if (count == 0) return UV_EOF;
      if (!bytes_append(&self->outbound, chunk, (size_t)count)) return UV_ENOMEM;
    }
    struct iovec piece = {self->outbound.data, self->outbound.size};
    ssize_t sent = self->socket->network->send(self->socket, &piece, 1, NULL);
    if (sent == UV_EAGAIN) return socket_await(self->socket, UV_WRITABLE);
    if (sent < 0 && self->has_all_input) return (int)sent;
    bytes_consume(&self->outbound, sent < 0 ? piece.iov_len : (size_t)sent);
  }
}

/* A Unix socket is reset when its peer closes with input unread, so it is given some. */
static void pass_reset(const Bridge *self) {
  char chunk[STREAM_CHUNK];
  ssize_t count;
  while ((count = recv(self->watch->descriptor, chunk, sizeof chunk, 0)) > 0) continue;
  if (count < 0 && errno == EAGAIN) (void)send(self->library_end, "", 1, MSG_NOSIGNAL);
}

static void on_ready(void *owner, int events);

/* The listener lasts for one turn, in which any process could have found it. */
static bool accept_library(Bridge *self) {
  int descriptor = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);
  close_listener(self);
  if (descriptor < 0) return false;
  uid_t user;
  if (peer_find_user(descriptor, &user) && user == geteuid() &&
      watch_open(loop_uv(self->loop), descriptor, on_ready, self, &self->watch) == 0)
    return true;
  close(descriptor);
  return false;
}

static void on_ready(void *owner, int events) {
  (void)events;
  Bridge *self = owner;
  clock_note_activity(loop_clock(self->loop));
  if (self->watch == NULL && !accept_library(self)) {
    close_bridge(self, SOCKET_RESET);
    return;
  }
  int status = pass_output(self);
  if (status == UV_EAGAIN) status = pass_input(self);
  if (status == UV_EAGAIN) return;
  if (status != UV_EOF) pass_reset(self);
  close_bridge(self, status == UV_EOF ? SOCKET_CLOSE : SOCKET_RESET);
}

Bridge *bridge_new(Stream *stream) {
  Bridge *self = malloc(sizeof *self);
  if (self == NULL) return NULL;
  *self = (Bridge){.loop = stream->loop, .socket = connection_take_socket(stream), .listener = -1};
  list_init(&self->link);
  socket_set_owner(self->socket, on_ready, self);
  return self;
}

void bridge_free(Bridge *bridge) {
  if (bridge != NULL) close_bridge(bridge, SOCKET_CLOSE);
}

static int open_listener(Bridge *self) {
  uint64_t number;
  int status = uv_random(NULL, NULL, &number, sizeof number, 0, NULL);
  if (status < 0) return status;
  struct sockaddr_un *path = &self->path.local;
  path->sun_family = AF_UNIX;
  (void)snprintf(path->sun_path, sizeof path->sun_path, P_tmpdir "/lull-%016" PRIx64, number);
  self->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (self->listener < 0 || bind(self->listener, &self->path.any, sizeof *path) != 0) return -errno;
  self->path.size = sizeof *path;
  return listen(self->listener, 1) == 0 ? 0 : -errno;
}

static int open_ends(Bridge *self, struct sockaddr *address, socklen_t *size) {
  int status = open_listener(self);
  if (status < 0) return status;
  *size = self->path.size;
  memcpy(address, &self->path.local, *size);
  self->library_end = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  return self->library_end < 0 ? -errno : self->library_end;
}

int bridge_open(Bridge *bridge, struct sockaddr *address, socklen_t *size) {
  SimSocket *socket = (SimSocket *)bridge->socket;
  int descriptor = socket->is_dead ? UV_ENETDOWN : open_ends(bridge, address, size);
  if (descriptor < 0) {
    bridge_free(bridge);
    return descriptor;
  }
  list_append(&socket->simulation->bridges, &bridge->link);
  (void)socket_await(bridge->socket, UV_WRITABLE); /* which holds, and so starts the copying */
  return descriptor;
}

void bridges_close(Simulation *simulation) {
  for (Link *link = simulation->bridges.next, *next; link != &simulation->bridges; link = next) {
    next = link->next;
    close_bridge(CONTAINER_OF(link, Bridge, link), SOCKET_CLOSE);
  }
}

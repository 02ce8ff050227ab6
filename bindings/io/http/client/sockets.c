#include <stdlib.h>

#ifdef LULL_HAVE_CURL
#include <errno.h>
#include <unistd.h>

#include "bindings/io/http/client/sockets.h"

/* The most that is saved of what was not read. */
#define MOST_UNREAD ((size_t)128 * 1024)

/* libcurl 7.88 closes a socket that never connected without its callback. So a watch outlasts
 * libcurl's interest only on a connection that has served a request, and any other entry may be
 * left over from an earlier descriptor with the same number. */
struct Socket {
  Sockets *sockets;
  Watch *watch; /* or NULL */
  void *user;
  Connection connection; /* while it is idle */
  Link retired_link;
  Link link; /* in `ready` */
  int descriptor, wanted, occurred;
  bool has_served, is_idle;
};

static Socket *find(const Sockets *sockets, int descriptor) {
  return (size_t)descriptor < sockets->capacity ? sockets->by_descriptor[descriptor] : NULL;
}

static bool make_room(Sockets *sockets, size_t descriptor) {
  if (descriptor < sockets->capacity) return true;
  size_t capacity = 2 * descriptor + 1;
  Socket **grown = realloc(sockets->by_descriptor, capacity * sizeof(Socket *));
  if (grown == NULL) return false;
  while (sockets->capacity < capacity) grown[sockets->capacity++] = NULL;
  sockets->by_descriptor = grown;
  return true;
}

/* NULL if memory ran out. */
static Socket *find_or_add(Sockets *sockets, int descriptor) {
  Socket *socket = find(sockets, descriptor);
  if (socket != NULL || !make_room(sockets, (size_t)descriptor)) return socket;
  socket = sockets->by_descriptor[descriptor] = malloc(sizeof *socket);
  if (socket == NULL) return NULL;
  *socket = (Socket){.sockets = sockets, .descriptor = descriptor};
  list_init(&socket->link);
  list_init(&socket->retired_link);
  return socket;
}

/* libcurl 7.88 takes a connection with bytes to read for a live one. None can be added after the
 * shutdown. */
static void end_connection(const Connection *connection) {
  char waste[16 * 1024];
  secure_silence(&connection->secure);
  (void)shutdown(connection->descriptor, SHUT_RDWR);
  while (recv(connection->descriptor, waste, sizeof waste, MSG_DONTWAIT) > 0) continue;
}

static void retire(Socket *socket) {
  socket->is_idle = false;
  end_connection(&socket->connection);
  list_remove(&socket->retired_link);
  list_append(&socket->sockets->retired, &socket->retired_link);
}

static void on_event(void *owner, int events) {
  Socket *socket = owner;
  if (socket->is_idle && (events & UV_READABLE)) retire(socket);
  socket->occurred |= events & socket->wanted;
  if (socket->occurred == 0 || !list_is_empty(&socket->link)) return;
  list_append(&socket->sockets->ready, &socket->link);
  socket->sockets->on_ready(socket->sockets);
}

/* An idle connection must not make a loop that has no other I/O poll at every turn. */
static bool await(Socket *socket, int events) {
  if (socket->watch == NULL &&
      watch_open(socket->sockets->uv, socket->descriptor, on_event, socket, &socket->watch) < 0)
    return false;
  (socket->is_idle ? uv_unref : uv_ref)((uv_handle_t *)&socket->watch->handle);
  return watch_await(socket->watch, events) == UV_EAGAIN;
}

static void unwatch(Socket *socket) {
  if (socket->watch != NULL) watch_release(socket->watch);
  socket->watch = NULL;
  socket->occurred = 0;
  list_remove(&socket->link);
}

/* Leaves the descriptor open. */
static void forget(Socket *socket) {
  if (socket == NULL) return;
  unwatch(socket);
  list_remove(&socket->retired_link);
  socket->sockets->by_descriptor[socket->descriptor] = NULL;
  free(socket);
}

/* libcurl's own sockets would be inherited by child processes. It does not ask again to have one
 * watched that takes the number of an attempt which has just failed. */
int sockets_open(Sockets *sockets, const struct curl_sockaddr *address) {
  int descriptor = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  if (descriptor < 0) return -errno;
  Socket *earlier = find(sockets, descriptor);
  if (earlier == NULL || earlier->wanted == 0) return descriptor;
  unwatch(earlier);
  if (await(earlier, earlier->wanted)) return descriptor;
  close(descriptor);
  return UV_ENOMEM;
}

void sockets_close(Sockets *sockets, int descriptor, Bytes *unread) {
  if (unread != NULL && bytes_reserve(unread, MOST_UNREAD)) {
    ssize_t count = recv(descriptor, unread->data + unread->size, MOST_UNREAD, MSG_DONTWAIT);
    if (count > 0) unread->size += (size_t)count;
  }
  forget(find(sockets, descriptor));
  close(descriptor);
}

bool sockets_watch(Sockets *sockets, int descriptor, int what) {
  Socket *socket = find_or_add(sockets, descriptor);
  if (socket == NULL) return what == CURL_POLL_REMOVE;
  if (what == CURL_POLL_REMOVE) {
    socket->wanted = 0;
    if (!socket->has_served) unwatch(socket);
    return true;
  }
  socket->is_idle = false;
  socket->wanted =
      (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
  return await(socket, socket->wanted);
}

void sockets_set_user(Sockets *sockets, int descriptor, void *user) {
  Socket *socket = find(sockets, descriptor);
  if (socket != NULL) socket->user = user;
}

void *sockets_user(const Sockets *sockets, int descriptor) {
  const Socket *socket = find(sockets, descriptor);
  return socket != NULL ? socket->user : NULL;
}

/* libcurl wants to hear of the socket until it says otherwise, so the watch is renewed. It is
 * always told to read, since an answer may have come since the poll, and a write may then fail. */
int sockets_take_ready(Sockets *sockets, int *events) {
  Socket *socket = CONTAINER_OF(sockets->ready.next, Socket, link);
  list_remove(&socket->link);
  (void)watch_await(socket->watch, socket->wanted); /* it has succeeded with the same events */
  *events = (socket->wanted & UV_READABLE ? CURL_CSELECT_IN : 0) |
            (socket->wanted & socket->occurred & UV_WRITABLE ? CURL_CSELECT_OUT : 0);
  socket->occurred = 0;
  return socket->descriptor;
}

void sockets_keep_idle(Sockets *sockets, const Connection *connection, bool is_spoilt) {
  Socket *socket = find_or_add(sockets, connection->descriptor);
  if (socket == NULL) end_connection(connection);
  if (socket == NULL || socket->wanted != 0) return; /* or another request has it already */
  socket->has_served = socket->is_idle = true;
  socket->connection = *connection;
  if (is_spoilt || !await(socket, UV_READABLE)) retire(socket);
}

bool sockets_is_retired(const Sockets *sockets, curl_off_t id) {
  for (Link *link = sockets->retired.next; link != &sockets->retired; link = link->next)
    if (CONTAINER_OF(link, Socket, retired_link)->connection.id == id) return true;
  return false;
}

void sockets_free(Sockets *sockets) {
  for (size_t i = 0; i < sockets->capacity; i++) forget(sockets->by_descriptor[i]);
  free(sockets->by_descriptor);
}

#endif

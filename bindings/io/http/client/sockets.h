/* The sockets of libcurl's connections. This is the only place where they are made, watched and
 * closed. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_SOCKETS_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_SOCKETS_H

#include "bindings/io/http/client/secure.h"
#include "runtime/base/bytes.h"
#include "runtime/base/list.h"
#include "runtime/work/watch.h"

typedef struct Socket Socket;

typedef struct Sockets {
  uv_loop_t *uv;
  void (*on_ready)(struct Sockets *sockets); /* `ready` has grown */
  List ready, retired;
  Socket **by_descriptor;
  size_t capacity;
} Sockets;

/* For CURLOPT_OPENSOCKETFUNCTION. Gives a descriptor, or a libuv error. */
int sockets_open(Sockets *sockets, const struct curl_sockaddr *address);

/* For CURLOPT_CLOSESOCKETFUNCTION. Unless `unread` is NULL, it gets the start of what had come and
 * was not read. */
void sockets_close(Sockets *sockets, int descriptor, Bytes *unread);

/* For CURLMOPT_SOCKETFUNCTION, which also names descriptors of libcurl's own. False if it cannot be
 * watched. */
bool sockets_watch(Sockets *sockets, int descriptor, int what);

/* A socket remembers who is using it. Any descriptor will do, and an unknown one has no user. */
void sockets_set_user(Sockets *sockets, int descriptor, void *user);
void *sockets_user(const Sockets *sockets, int descriptor);

/* Takes the first of `ready`, and gives its descriptor and its CURL_CSELECT bits. */
int sockets_take_ready(Sockets *sockets, int *events);

/* A connection that has served a request. */
typedef struct Connection {
  int descriptor;
  curl_off_t id; /* libcurl's, or -1 before 8.2 */
  Secure secure; /* borrowed */
} Connection;

/* Says that the connection waits for its next request. If it `is_spoilt`, or if anything comes
 * before that request, it is retired: libcurl would take those bytes for the next response. A
 * retired connection is dead, but stays in libcurl's pool until libcurl finds that out. */
void sockets_keep_idle(Sockets *sockets, const Connection *connection, bool is_spoilt);

bool sockets_is_retired(const Sockets *sockets, curl_off_t id);

/* For when libcurl has closed all that it is going to. */
void sockets_free(Sockets *sockets);

#endif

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
  List ready;
  Socket **by_descriptor;
  size_t capacity;
} Sockets;

/* For CURLOPT_OPENSOCKETFUNCTION. These give a descriptor, or a libuv error. */
int sockets_open(Sockets *sockets, const struct curl_sockaddr *address);

/* The socket is connected already, to a peer that has sent `text` and nothing more. */
int sockets_open_replay(Sockets *sockets, const Bytes *text);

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

/* Says that the connection waits for its next request. If anything comes before that, it is
 * retired: libcurl would take those bytes for the next response. */
void sockets_keep_idle(Sockets *sockets, int descriptor, const Secure *secure);

/* Ends the connection, so that libcurl finds it dead and does not use it again. */
void sockets_retire(int descriptor, const Secure *secure);

/* For when libcurl has closed all that it is going to. */
void sockets_free(Sockets *sockets);

#endif

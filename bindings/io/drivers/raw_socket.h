/* A socket of lull.net's seam, with the calls of the BSD interface, on which lull.luasocket and
 * lull.cosocket are written. Once it is connected, a Stream gives it a buffer and TLS.
 *
 * Only `wait` and `checkpoint` suspend. Any other call that cannot finish gives the code "EAGAIN",
 * and has then asked for the event that ends the next `wait`. Output goes straight to the stream's
 * transport, since LuaSocket tells how many bytes a timeout left unsent. */
#ifndef LULL_BINDINGS_IO_DRIVERS_RAW_SOCKET_H
#define LULL_BINDINGS_IO_DRIVERS_RAW_SOCKET_H

#include "bindings/io/net/network.h"
#include "bindings/io/stream/stream.h"

typedef struct RawSocket {
  const ObjectType *type;
  Socket *socket;   /* the stream's, if there is one: use raw_socket_get */
  Stream *stream;   /* its one user value, or NULL */
  List waiters;     /* while there is no stream */
  size_t unflushed; /* bytes that TLS has taken, and that no `write` has counted yet */
} RawSocket;

extern const ObjectType raw_socket_type;

/* The socket, or NULL once it is closed. Any allocation by Lua may close it. */
static inline Socket *raw_socket_get(const RawSocket *self) {
  return self->stream != NULL && self->stream->transport == NULL ? NULL : self->socket;
}

/* The stream, or NULL if there is none or it is closed. */
static inline Stream *raw_socket_stream(const RawSocket *self) {
  return raw_socket_get(self) != NULL ? self->stream : NULL;
}

static inline List *raw_socket_waiters(RawSocket *self) {
  return self->stream != NULL ? &self->stream->readers : &self->waiters;
}

/* Pushes `true` if `status` is not an error; else `nil, code, reason`, in the C library's words or
 * the transport's. Returns their count. */
int raw_socket_result(lua_State *L, const RawSocket *self, ssize_t status);

/* The rest of "native.drivers", each from the file of its name. */
extern const luaL_Reg raw_socket_functions[], transfer_functions[], readiness_functions[],
    option_functions[], crypto_functions[];

#endif

/* A connected socket as the transport of a Stream. */
#ifndef LULL_BINDINGS_IO_NET_CONNECTION_H
#define LULL_BINDINGS_IO_NET_CONNECTION_H

#include "bindings/io/net/network.h"
#include "bindings/io/stream/stream.h"

/* Gives the stream `socket` to own. Returns 0, or an error with the socket closed. */
int connection_attach(Stream *stream, Socket *socket);

/* Closes a stream that is open and has no TLS over it, and gives its socket to the caller. */
Socket *connection_take_socket(Stream *stream);

/* connect(host in digits, port, name) or connect(path, nil, name), where `name` is what the caller
 * called the host. */
int connection_connect(lua_State *L);

/* The descriptor of the stream's socket; or -1 if it is closed, is no socket of the system, or has
 * TLS over it. */
int stream_descriptor(const Stream *stream);

#endif

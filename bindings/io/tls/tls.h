/* TLS, as a transport that lies over a stream's own. */
#ifndef LULL_BINDINGS_IO_TLS_TLS_H
#define LULL_BINDINGS_IO_TLS_TLS_H

#include "bindings/io/stream/stream.h"

/* tls_settings(is_server, ca, cert, key), with paths or nil, reads the files off the loop and gives
 * settings that any number of connections can share. */
int tls_load(lua_State *L);

/* Puts TLS with the settings at `index` over a fresh stream: as the client of `host`, or as a
 * server if that is NULL. The handshake is part of the first flush, read or write. Returns 0, or a
 * libuv error with the stream closed. */
int tls_start(lua_State *L, int index, Stream *stream, const char *host);

#endif

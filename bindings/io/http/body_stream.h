/* The bodies that a handler reads or writes as Streams. Each is a transport over the connection's
 * own stream. The connection keeps them alive, and closes them when the response ends. */
#ifndef LULL_BINDINGS_IO_HTTP_BODY_STREAM_H
#define LULL_BINDINGS_IO_HTTP_BODY_STREAM_H

#include "bindings/io/http/connection.h"

/* Both expect the connection at index 1, and may raise. */
void body_stream_push_request(lua_State *L, Connection *connection);
void body_stream_push_response(lua_State *L, Connection *connection);

#endif

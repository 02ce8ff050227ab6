/* Tells libcurl what to send, and where. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_REQUEST_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_REQUEST_H

#include "bindings/io/http/client/transfer.h"

/* The stack that describes a request. lull/http_exchange.lua has checked the types. */
enum {
  REQUEST_URL = 1,
  REQUEST_METHOD,
  REQUEST_HEADERS,
  REQUEST_BODY,   /* nil, a string that outlives the transfer, or true for one that is written */
  REQUEST_LENGTH, /* of a body that is written, or nil */
  REQUEST_TLS,    /* the settings of lull.net, for HTTPS */
  REQUEST_UNIX,
  REQUEST_JAR,
  REQUEST_DECOMPRESS,
  REQUEST_ADDRESSES, /* of the host, joined by commas; in a simulation a stream to it; or nil */
  REQUEST_CONNECT_TIMEOUT,
  REQUEST_TOP = REQUEST_CONNECT_TIMEOUT
};

/* Sets the transfer up, or fails it. May raise. */
void request_prepare(lua_State *L, Transfer *transfer);

#endif

/* libcurl's multi-socket interface on the loop: one engine for each Lua state, which owns the
 * connections that requests share.
 *
 * libcurl works only after the loop has polled, and for a moment at a time. So it never picks a
 * connection whose news is unread, and a thousand handshakes at once do not hold up the tasks. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_ENGINE_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_ENGINE_H

#include "bindings/io/http/client/curl.h"
#include "bindings/io/http/client/secure.h"
#include "runtime/base/bytes.h"
#include "runtime/scheduler/loop.h"

typedef struct Engine Engine;

typedef enum ExchangeState { EXCHANGE_QUEUED, EXCHANGE_RUNNING, EXCHANGE_ENDED } ExchangeState;

/* One request and its response, as the engine sees them. */
typedef struct HttpExchange {
  const Curl *curl;
  CURL *easy;
  /* Called after exchange_touch, and when the exchange has ended. It is outside any call of
   * libcurl, and like a callback it may not call Lua. */
  void (*attend)(struct HttpExchange *exchange);
  Engine *engine; /* NULL before exchange_open and after exchange_close */
  Link link, queue_link, touch_link;
  ExchangeState state;
  CURLcode result;    /* once it has ended */
  bool lacked_memory; /* an allocation failed as it ended */
  int socket_error;   /* why no socket could be made */
  int descriptor;     /* the last that libcurl asked to have watched for it, or -1 */
  Secure secure;
  bool has_excess;   /* more came than the response, so the connection is not to be used again */
  bool starts_over;  /* it was given a retired connection */
  bool is_simulated; /* so that a new connection can only be `bridge` */
  bool lacks_bridge; /* it ended for want of one */
  bool has_waited;   /* for a turn, in which the bridges have passed on their news */
  struct Bridge *bridge; /* or NULL */
  bool saves_unread;
  Bytes unread; /* with `saves_unread`, what had come on its connection when libcurl closed that */
} HttpExchange;

/* The engine of this state, made on first use; or NULL, with a libuv error. May raise. */
Engine *engine_of(lua_State *L, Loop *loop, int *error);

/* Gives the exchange an easy handle, for the caller to set up. False if memory ran out. */
bool exchange_open(HttpExchange *exchange, Engine *engine);

/* Begins the exchange after the loop's next poll. */
void exchange_start(HttpExchange *exchange);

/* For CURLOPT_PREREQFUNCTION, which must abort if this gives false: the connection is dead, and the
 * exchange will begin again by itself. */
bool exchange_accept_connection(HttpExchange *exchange);

bool exchange_is_http2(const HttpExchange *exchange);

/* Has `attend` called soon. libcurl's callbacks may use it. */
void exchange_touch(HttpExchange *exchange);

/* Ends the exchange now, unless it has ended. libcurl closes a connection whose response is
 * unfinished, so no later request can read the rest of it. */
void exchange_end(HttpExchange *exchange, CURLcode result);

/* Ends it and frees its handle. Harmless on a zeroed exchange. */
void exchange_close(HttpExchange *exchange);

#endif

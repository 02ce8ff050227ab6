/* libcurl's multi-socket interface on the loop: one engine for each Lua state, which owns the
 * connections that requests share. */
#ifndef LULL_BINDINGS_IO_HTTP_CURL_H
#define LULL_BINDINGS_IO_HTTP_CURL_H

#define CURL_DISABLE_TYPECHECK /* its macros would rename the members of Curl */
#include <curl/curl.h>

#include "bindings/core/library.h"
#include "runtime/scheduler/loop.h"

// clang-format off
#define CURL_FUNCTIONS(X)                                                                          \
  X(curl_global_init) X(curl_free) X(curl_slist_append) X(curl_slist_free_all)                     \
  X(curl_easy_init) X(curl_easy_cleanup) X(curl_easy_setopt) X(curl_easy_getinfo)                  \
  X(curl_easy_strerror) X(curl_multi_init) X(curl_multi_cleanup) X(curl_multi_setopt)              \
  X(curl_multi_add_handle) X(curl_multi_remove_handle) X(curl_multi_assign)                        \
  X(curl_multi_socket_action) X(curl_multi_info_read) X(curl_url) X(curl_url_cleanup)              \
  X(curl_url_set) X(curl_url_get) X(curl_url_strerror)
// clang-format on

typedef struct Curl {
  CURL_FUNCTIONS(LIBRARY_POINTER)
} Curl;

typedef struct Engine Engine;

/* One request and its response, as the engine sees them. */
typedef struct Exchange {
  const Curl *curl;
  CURL *easy;
  Engine *engine; /* NULL unless it is under way */
  Link link;
  List waiters; /* woken when it ends, with `result` set */
  CURLcode result;
} Exchange;

/* Loads libcurl on first use. May raise. */
const Curl *curl_load(lua_State *L);

/* The engine of this state, made on first use. May raise. */
Engine *engine_of(lua_State *L, Loop *loop);

/* Begins the exchange on the loop's next turn. False if memory ran out. */
bool exchange_start(Exchange *exchange, Engine *engine);

/* Harmless on an exchange that is not under way. libcurl closes a connection whose response is
 * unfinished, so no later request can read the rest of it. Calls no Lua. */
void exchange_stop(Exchange *exchange);

#endif

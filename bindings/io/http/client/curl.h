/* libcurl, loaded on first use. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_CURL_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_CURL_H

#define CURL_DISABLE_TYPECHECK /* its macros would rename the members of Curl */
#include <curl/curl.h>

#include "bindings/core/library.h"

// clang-format off
#define CURL_FUNCTIONS(X)                                                                          \
  X(curl_global_init) X(curl_free) X(curl_slist_append) X(curl_slist_free_all)                     \
  X(curl_easy_init) X(curl_easy_cleanup) X(curl_easy_setopt) X(curl_easy_getinfo)                  \
  X(curl_easy_pause) X(curl_easy_strerror) X(curl_multi_init) X(curl_multi_cleanup)                \
  X(curl_multi_setopt) X(curl_multi_add_handle) X(curl_multi_remove_handle)                        \
  X(curl_multi_socket_action) X(curl_multi_info_read) X(curl_url) X(curl_url_cleanup)              \
  X(curl_url_set) X(curl_url_get) X(curl_url_strerror)                                             \
  X(curl_share_init) X(curl_share_setopt) X(curl_share_cleanup)
// clang-format on

typedef struct Curl {
  CURL_FUNCTIONS(LIBRARY_POINTER)
} Curl;

/* As library_prepare and library_load. */
int curl_prepare(lua_State *L);
const Curl *curl_load(lua_State *L);

#endif

/* A cookie jar: libcurl's, shared by the requests that name it. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_JAR_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_JAR_H

#include "bindings/io/http/client/curl.h"

typedef struct Jar {
  CURLSH *share;
  __typeof__(curl_share_cleanup) *clean_up;
  size_t holders;
} Jar;

/* http.jar() */
int jar_new(lua_State *L);

/* The jar at `index`, which lasts until jar_release. May raise. */
Jar *jar_hold(lua_State *L, int index);

/* Harmless on NULL. No handle of the caller's may still use the jar. */
void jar_release(Jar *jar);

#endif

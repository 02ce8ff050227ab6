/* A cookie jar: libcurl's, shared by the requests that name it. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_JAR_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_JAR_H

#include "bindings/io/http/client/curl.h"
#include "bindings/io/http/fields.h"

typedef struct Jar {
  CURLSH *share;
  __typeof__(curl_share_cleanup) *clean_up;
  size_t holders;
  size_t arrivals; /* of `set-cookie` headers, since it was last trimmed */
} Jar;

/* http.jar() */
int jar_new(lua_State *L);

/* The jar at `index`, which lasts until jar_release. May raise. */
Jar *jar_hold(lua_State *L, int index);

/* Notes a line of a response's head. Harmless on NULL. */
void jar_note_header(Jar *jar, Span line);

/* Drops cookies if there are too many. `easy` shares the jar, and has not started. */
CURLcode jar_trim(Jar *jar, const Curl *curl, CURL *easy);

/* Harmless on NULL. No handle of the caller's may still use the jar. */
void jar_release(Jar *jar);

#endif

/* URLs, as libcurl reads them. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_URL_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_URL_H

#include "bindings/io/http/client/curl.h"

/* What the client needs to know of a URL. Zeroed, it is empty. */
typedef struct Url {
  CURLU *handle;
  char *text, *scheme, *host, *port;
} Url;

/* Parses `reference`, relative to `base` unless that is NULL. Returns NULL, or why it cannot. The
 * URL must be freed either way. `flags` are those of curl_url_set. */
const char *url_parse(const Curl *curl, Url *url, const char *base, const char *reference,
                      unsigned flags);

/* Adds `text` and `scheme`, which cost more than the parsing. Returns as url_parse. */
const char *url_spell_out(const Curl *curl, Url *url);

void url_free(const Curl *curl, Url *url);

#endif

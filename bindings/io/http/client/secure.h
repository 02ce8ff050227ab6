/* TLS on libcurl's connections, with the trust and the identity that lull.net would use. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_SECURE_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_SECURE_H

#include <stdbool.h>

#include "bindings/io/http/client/curl.h"

/* Zeroed, it stands for no TLS. */
typedef struct Secure {
  struct TlsContext *context;
  const struct SslCalls *calls;
  void *ssl; /* of the connection that the request went out on */
} Secure;

/* Has `easy` use the settings of lull.net at `index`. May raise. */
CURLcode secure_open(lua_State *L, int index, Secure *secure, const Curl *curl, CURL *easy);

/* For when the request is about to go out. */
void secure_connected(Secure *secure, const Curl *curl, CURL *easy);

/* Whether bytes have left the socket that nobody has read. The connection must still be open. */
bool secure_has_unread(const Secure *secure);

/* Keeps the connection, which is dead, from saying goodbye. libcurl would blame the failed write on
 * whichever request comes upon the connection next. */
void secure_silence(const Secure *secure);

void secure_close(Secure *secure);

#endif

/* TLS, as a transport that lies over a stream's own. */
#ifndef LULL_BINDINGS_IO_TLS_TRANSPORT_H
#define LULL_BINDINGS_IO_TLS_TRANSPORT_H

#include "bindings/io/stream/stream.h"
#include "bindings/io/tls/context.h"

#ifdef LULL_HAVE_OPENSSL

typedef enum TlsVerify {
  VERIFY_NOTHING,
  VERIFY_CHAIN, /* the peer must have a certificate that an authority vouches for */
  VERIFY_HOST   /* and it must be for the host */
} TlsVerify;

typedef struct TlsRole {
  bool is_server;
  TlsVerify verify;
  const char *host;      /* that a client asks for, or NULL */
  const char *protocols; /* for ALPN: names, the best first, each after a byte with its length */
  size_t protocols_size;
} TlsRole;

/* Puts TLS over an open stream that has no bytes in its buffers. The handshake is part of the first
 * flush, read or write. Returns 0, or a libuv error with the stream unchanged. */
int tls_start(Stream *stream, const TlsContext *context, const TlsRole *role);

/* The stream's session, or NULL if it has none. Any allocation by Lua may close it. */
SSL *tls_session_of(const Stream *stream);

/* The callback for ALPN, of every context. `data` is the OpenSsl. */
int tls_choose_protocol(SSL *session, const unsigned char **choice, unsigned char *choice_size,
                        const unsigned char *offer, unsigned offer_size, void *data);

#endif
#endif

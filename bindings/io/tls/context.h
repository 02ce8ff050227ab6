/* The inside of a TlsContext. */
#ifndef LULL_BINDINGS_IO_TLS_CONTEXT_H
#define LULL_BINDINGS_IO_TLS_CONTEXT_H

#include "bindings/io/tls/library.h"
#include "bindings/io/tls/tls.h"

#ifdef LULL_HAVE_OPENSSL

struct TlsContext {
  const OpenSsl *openssl;
  SSL_CTX *ssl;
  uint64_t id;
  size_t references;
  bool has_folders; /* of authorities, which are read during a handshake */
};

/* Pushes a context that takes `*ssl` over, and sets that to NULL. If it raises, it has not. */
TlsContext *tls_context_push(lua_State *L, const OpenSsl *openssl, SSL_CTX **ssl);

/* Raises the context's minimum version of TLS to `version`, and never lowers it. */
bool tls_require_version(const OpenSsl *openssl, SSL_CTX *ssl, long version);

#endif
#endif

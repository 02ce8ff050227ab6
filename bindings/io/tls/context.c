#include "bindings/io/tls/context.h"

#ifdef LULL_HAVE_OPENSSL

#include <stdlib.h>

#include "bindings/core/object.h"
#include "runtime/base/traceback.h"

typedef struct ContextObject {
  const ObjectType *type;
  TlsContext *context; /* NULL once collected */
} ContextObject;

static int collect(lua_State *L);

static const ObjectType context_type = {
    .name = "lull.TlsContext", .metamethods = (const luaL_Reg[]){{"__gc", collect}, {NULL, NULL}}};

static int collect(lua_State *L) {
  ContextObject *object = object_check(L, 1, &context_type);
  if (object->context != NULL) tls_context_release(object->context);
  object->context = NULL;
  return 0;
}

TlsContext *tls_context_push(lua_State *L, const OpenSsl *openssl, SSL_CTX **ssl) {
  static _Atomic uint64_t last_id;
  ContextObject *object = object_new(L, &context_type, sizeof *object, 0);
  object->context = malloc(sizeof *object->context);
  if (object->context == NULL) raise_out_of_memory(L);
  *object->context =
      (TlsContext){.openssl = openssl, .ssl = *ssl, .id = ++last_id, .references = 1};
  *ssl = NULL;
  return object->context;
}

TlsContext *tls_context_check(lua_State *L, int index) {
  const ContextObject *object = object_check(L, index, &context_type);
  if (object->context == NULL) object_refuse(L, index, &context_type);
  return object->context;
}

void tls_context_retain(TlsContext *context) { context->references++; }

void tls_context_release(TlsContext *context) {
  if (--context->references > 0) return;
  context->openssl->SSL_CTX_free(context->ssl);
  free(context);
}

uint64_t tls_context_id(const TlsContext *context) { return context->id; }

static long least_version(const OpenSsl *openssl, SSL_CTX *ssl) {
  return openssl->SSL_CTX_ctrl(ssl, SSL_CTRL_GET_MIN_PROTO_VERSION, 0, NULL);
}

bool tls_require_version(const OpenSsl *openssl, SSL_CTX *ssl, long version) {
  return least_version(openssl, ssl) >= version ||
         openssl->SSL_CTX_ctrl(ssl, SSL_CTRL_SET_MIN_PROTO_VERSION, version, NULL) == 1;
}

static bool copy_identity(const OpenSsl *openssl, SSL_CTX *from, SSL_CTX *to) {
  X509 *certificate = openssl->SSL_CTX_get0_certificate(from);
  if (certificate == NULL) return true;
  STACK_OF(X509) *chain = NULL;
  openssl->SSL_CTX_ctrl(from, SSL_CTRL_GET_CHAIN_CERTS, 0, (void *)&chain);
  EVP_PKEY *key = openssl->SSL_CTX_get0_privatekey(from);
  return openssl->SSL_CTX_use_cert_and_key(to, certificate, key, chain, 1) == 1;
}

/* OpenSSL verifies by a context's "verify store" if it has one, and then ignores its usual store.
 */
bool tls_context_apply(const TlsContext *context, void *ssl_context) {
  const OpenSsl *openssl = context->openssl;
  X509_STORE *store = openssl->SSL_CTX_get_cert_store(context->ssl);
  return openssl->SSL_CTX_ctrl(ssl_context, SSL_CTRL_SET_VERIFY_CERT_STORE, 1, store) == 1 &&
         tls_require_version(openssl, ssl_context, least_version(openssl, context->ssl)) &&
         copy_identity(openssl, context->ssl, ssl_context);
}

#else

/* No context exists in such a build, so the others are never reached. */
TlsContext *tls_context_check(lua_State *L, int index) {
  (void)index;
  library_left_out(L, "TLS", "libssl-dev");
}

void tls_context_retain(TlsContext *context) { (void)context; }
void tls_context_release(TlsContext *context) { (void)context; }

uint64_t tls_context_id(const TlsContext *context) {
  (void)context;
  return 0;
}

bool tls_context_apply(const TlsContext *context, void *ssl_context) {
  (void)context, (void)ssl_context;
  return false;
}

#endif

#include "bindings/core/library.h"

#ifdef LULL_HAVE_CURL
#include "bindings/io/http/client/secure.h"

#ifdef LULL_HAVE_OPENSSL
#include <errno.h>
#include <inttypes.h>
#include <openssl/ssl.h>

#include "bindings/io/tls/tls.h"

#define SSL_CALLS(X)                                                                               \
  X(SSL_CTX_get_options)                                                                           \
  X(SSL_get_wbio) X(SSL_has_pending) X(SSL_set_quiet_shutdown) X(BIO_set_callback_ex)
typedef struct SslCalls {
  SSL_CALLS(LIBRARY_POINTER)
} SslCalls;

/* libcurl also calls this for an HTTPS proxy, which is not the one that `ca` and `cert` are meant
 * for, and does not say so. So the proxy's connections are marked with an option that concerns only
 * TLS 1.0. A server that was taken for a proxy would find no authority at all. */
static CURLcode on_context(CURL *easy, void *ssl_context, void *context) {
  (void)easy;
  const Secure *secure = context;
  if (secure->calls->SSL_CTX_get_options(ssl_context) & SSL_OP_DONT_INSERT_EMPTY_FRAGMENTS)
    return CURLE_OK;
  return tls_context_apply(secure->context, ssl_context) ? CURLE_OK : CURLE_SSL_CERTPROBLEM;
}

/* libcurl itself is given no authorities, which it would parse on the loop. It reuses a connection
 * only for the same folder of them, so each context names one of its own, which cannot exist. */
CURLcode secure_open(lua_State *L, int index, Secure *secure, const Curl *curl, CURL *easy) {
  static const char *const names[] = {SSL_CALLS(LIBRARY_NAME) NULL};
  static const Library library = {"libssl.so.3", "libssl3", names};
  secure->calls = library_load(L, &library);
  secure->context = tls_context_check(L, index);
  tls_context_retain(secure->context);
  char folder[sizeof "/dev/null/18446744073709551615"];
  (void)snprintf(folder, sizeof folder, "/dev/null/%" PRIu64, tls_context_id(secure->context));
  __typeof__(curl_easy_setopt) *set = curl->curl_easy_setopt;
  CURLcode code = set(easy, CURLOPT_CAINFO, (char *)NULL);
  if (code == CURLE_OK) code = set(easy, CURLOPT_CAPATH, folder);
  if (code == CURLE_OK) code = set(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
  if (code == CURLE_OK) code = set(easy, CURLOPT_PROXY_SSL_OPTIONS, (long)CURLSSLOPT_ALLOW_BEAST);
  if (code == CURLE_OK) code = set(easy, CURLOPT_SSL_CTX_FUNCTION, on_context);
  if (code == CURLE_OK) code = set(easy, CURLOPT_SSL_CTX_DATA, secure);
  return code;
}

/* A server that refuses an upload answers and hangs up. libcurl would give up at the write that
 * fails, with the answer unread. So such a write seems to work, and the next read tells the truth.
 */
static long after_io(BIO *bio, int operation, const char *data, size_t size, int number,
                     long long_number, int result, size_t *count) {
  (void)bio, (void)data, (void)number, (void)long_number;
  if (operation != (BIO_CB_WRITE | BIO_CB_RETURN) || result > 0) return result;
  if (errno != EPIPE && errno != ECONNRESET) return result;
  *count = size;
  return 1;
}

void secure_connected(Secure *secure, const Curl *curl, CURL *easy) {
  struct curl_tlssessioninfo *session = NULL;
  secure->ssl = NULL;
  if (secure->context == NULL ||
      curl->curl_easy_getinfo(easy, CURLINFO_TLS_SSL_PTR, &session) != CURLE_OK ||
      session->backend != CURLSSLBACKEND_OPENSSL || session->internals == NULL)
    return;
  secure->ssl = session->internals;
  secure->calls->BIO_set_callback_ex(secure->calls->SSL_get_wbio(secure->ssl), after_io);
}

bool secure_has_unread(const Secure *secure) {
  return secure->ssl != NULL && secure->calls->SSL_has_pending(secure->ssl);
}

void secure_silence(const Secure *secure) {
  if (secure->ssl != NULL) secure->calls->SSL_set_quiet_shutdown(secure->ssl, 1);
}

void secure_close(Secure *secure) {
  if (secure->context != NULL) tls_context_release(secure->context);
  *secure = (Secure){0};
}

#else

CURLcode secure_open(lua_State *L, int index, Secure *secure, const Curl *curl, CURL *easy) {
  (void)index, (void)secure, (void)curl, (void)easy;
  library_left_out(L, "TLS", "libssl-dev");
}

void secure_connected(Secure *secure, const Curl *curl, CURL *easy) {
  (void)secure, (void)curl, (void)easy;
}

bool secure_has_unread(const Secure *secure) { return secure->ssl != NULL; }

void secure_silence(const Secure *secure) { (void)secure; }

void secure_close(Secure *secure) { (void)secure; }

#endif
#endif

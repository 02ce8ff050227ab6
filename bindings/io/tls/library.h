/* OpenSSL, loaded on first use. Its macros name functions directly, so the code here uses the
 * `ctrl` calls behind them. */
#ifndef LULL_BINDINGS_IO_TLS_LIBRARY_H
#define LULL_BINDINGS_IO_TLS_LIBRARY_H
#ifdef LULL_HAVE_OPENSSL

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "bindings/core/library.h"
#include "bindings/core/object.h"

/* clang-format off */
#define OPENSSL_FUNCTIONS(X) \
  X(OPENSSL_init_ssl) X(TLS_method) \
  X(ERR_clear_error) X(ERR_get_error) X(ERR_reason_error_string) \
  X(BIO_ctrl) X(BIO_new) X(BIO_s_mem) X(BIO_write) \
  X(SSL_CTX_check_private_key) X(SSL_CTX_ctrl) X(SSL_CTX_free) X(SSL_CTX_load_verify_file) \
  X(SSL_CTX_new) X(SSL_CTX_set_default_passwd_cb) X(SSL_CTX_set_default_verify_paths) \
  X(SSL_CTX_set_num_tickets) X(SSL_CTX_set_options) X(SSL_CTX_set_verify) \
  X(SSL_CTX_use_PrivateKey_file) X(SSL_CTX_use_certificate_chain_file) \
  X(SSL_ctrl) X(SSL_do_handshake) X(SSL_free) X(SSL_get_error) X(SSL_get_shutdown) \
  X(SSL_get_verify_result) X(SSL_new) X(SSL_read) X(SSL_rstate_string) X(SSL_set0_rbio) \
  X(SSL_set0_wbio) X(SSL_set1_host) X(SSL_set_accept_state) X(SSL_set_connect_state) \
  X(SSL_set_hostflags) X(SSL_shutdown) X(SSL_write) X(X509_verify_cert_error_string)
/* clang-format on */

typedef struct OpenSsl {
  OPENSSL_FUNCTIONS(LIBRARY_POINTER)
} OpenSsl;

/* What tls_load gives. */
typedef struct TlsSettings {
  const ObjectType *type;
  const OpenSsl *openssl;
  SSL_CTX *context; /* NULL once collected */
} TlsSettings;

extern const ObjectType tls_settings_type;

static inline const char *tls_reason(const OpenSsl *openssl, unsigned long error) {
  const char *reason = openssl->ERR_reason_error_string(error);
  return reason != NULL ? reason : "unknown error";
}

#endif
#endif

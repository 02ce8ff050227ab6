/* OpenSSL, loaded on first use. Its macros name functions directly, so the code here uses the
 * `ctrl` calls behind them. */
#ifndef LULL_BINDINGS_IO_TLS_LIBRARY_H
#define LULL_BINDINGS_IO_TLS_LIBRARY_H

#include "bindings/core/library.h"

#ifdef LULL_HAVE_OPENSSL

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* clang-format off */
#define OPENSSL_FUNCTIONS(X) \
  X(OPENSSL_init_ssl) X(OPENSSL_thread_stop) X(TLS_method) X(OBJ_nid2sn) \
  X(ERR_clear_error) X(ERR_get_error) X(ERR_peek_last_error) X(ERR_reason_error_string) \
  X(BIO_ctrl) X(BIO_free) X(BIO_new) X(BIO_new_mem_buf) X(BIO_s_mem) X(BIO_write) \
  X(PEM_read_bio_PrivateKey) X(PEM_read_bio_X509_AUX) X(EVP_PKEY_free) \
  X(PEM_write_bio_X509) X(X509_free) X(X509_get_signature_nid) X(X509_verify_cert_error_string) \
  X(X509_get_default_cert_dir) X(X509_get_default_cert_file) \
  X(X509_STORE_add_cert) X(X509_STORE_load_path) X(X509_STORE_set_flags) \
  X(SSL_CTX_check_private_key) X(SSL_CTX_ctrl) X(SSL_CTX_free) X(SSL_CTX_get0_certificate) \
  X(SSL_CTX_get0_privatekey) X(SSL_CTX_get_cert_store) X(SSL_CTX_new) \
  X(SSL_CTX_set_alpn_select_cb) X(SSL_CTX_set_num_tickets) X(SSL_CTX_set_options) \
  X(SSL_CTX_use_PrivateKey) X(SSL_CTX_use_cert_and_key) X(SSL_CTX_use_certificate) \
  X(SSL_ctrl) X(SSL_do_handshake) X(SSL_free) X(SSL_get0_alpn_selected) \
  X(SSL_get0_peer_certificate) X(SSL_get_error) X(SSL_get_ex_data) X(SSL_get_verify_result) \
  X(SSL_new) X(SSL_read) X(SSL_rstate_string) X(SSL_select_next_proto) X(SSL_set0_rbio) \
  X(SSL_set0_wbio) X(SSL_set1_host) X(SSL_set_accept_state) X(SSL_set_alpn_protos) \
  X(SSL_set_connect_state) X(SSL_set_ex_data) X(SSL_set_hostflags) X(SSL_set_verify) \
  X(SSL_has_pending) X(SSL_shutdown) X(SSL_write) \
  X(EVP_DecodeBlock) X(EVP_EncodeBlock) X(EVP_Q_digest) \
  X(SSL_CIPHER_description) X(SSL_CIPHER_get_bits) X(SSL_get_current_cipher) \
  X(SSL_get_servername) X(SSL_get_version) X(SSL_set_cipher_list) X(SSL_set_ciphersuites)
/* clang-format on */

typedef struct OpenSsl {
  OPENSSL_FUNCTIONS(LIBRARY_POINTER)
} OpenSsl;

/* Returns functions that last as long as the process; or NULL, with `nil, message, code` pushed.
 * Raises if OpenSSL is not installed. */
const OpenSsl *openssl_load(lua_State *L);

static inline const char *tls_reason(const OpenSsl *openssl, unsigned long error) {
  const char *reason = openssl->ERR_reason_error_string(error);
  return reason != NULL ? reason : "unknown error";
}

static inline int tls_is_out_of_memory(unsigned long error) {
  return ERR_GET_REASON(error) == ERR_GET_REASON(ERR_R_MALLOC_FAILURE);
}

#endif
#endif

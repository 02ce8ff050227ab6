/* This is done off the loop: the system's authorities alone take tens of milliseconds to parse. */
#include "bindings/io/tls/parse.h"

#ifdef LULL_HAVE_OPENSSL

#include <limits.h>

#include "bindings/io/io_error.h"
#include "bindings/io/tls/context.h"
#include "bindings/io/tls/transport.h"
#include "runtime/base/bytes.h"
#include "runtime/base/traceback.h"
#include "runtime/work/blocking.h"

/* In the order of the arguments. */
typedef enum Part { PART_CA, PART_CERT, PART_KEY, PART_FOLDERS, PARTS } Part;

static const char *const part_names[PARTS] = {"ca", "cert", "key"};

typedef struct Parsing {
  BlockingJob job;
  const OpenSsl *openssl;
  Bytes texts[PARTS]; /* each ends in a NUL, or is empty if it was not given */
  SSL_CTX *ssl;
  const char *failed_part; /* or NULL */
  unsigned long error;     /* OpenSSL's */
} Parsing;

/* OpenSSL's own would ask at the terminal. */
static int refuse_passphrase(char *into, int size, int is_writing, void *data) {
  (void)into, (void)size, (void)is_writing, (void)data;
  return -1;
}

/* A certificate among the authorities is trusted even if it is not a root. Sessions are never
 * resumed, so a server sends no tickets. */
static bool configure(const OpenSsl *openssl, SSL_CTX *ssl) {
  openssl->SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  openssl->SSL_CTX_ctrl(ssl, SSL_CTRL_MODE, SSL_MODE_RELEASE_BUFFERS, NULL);
  openssl->SSL_CTX_ctrl(ssl, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, NULL);
  openssl->SSL_CTX_set_alpn_select_cb(ssl, tls_choose_protocol, (void *)openssl);
  X509_STORE *store = openssl->SSL_CTX_get_cert_store(ssl);
  return openssl->X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN) == 1 &&
         openssl->SSL_CTX_set_num_tickets(ssl, 0) == 1 &&
         tls_require_version(openssl, ssl, TLS1_2_VERSION);
}

typedef bool UseCertificate(const Parsing *parsing, X509 *certificate, bool is_first);

static bool trust(const Parsing *parsing, X509 *certificate, bool is_first) {
  (void)is_first;
  X509_STORE *store = parsing->openssl->SSL_CTX_get_cert_store(parsing->ssl);
  return parsing->openssl->X509_STORE_add_cert(store, certificate) == 1;
}

static bool show(const Parsing *parsing, X509 *certificate, bool is_first) {
  if (is_first) return parsing->openssl->SSL_CTX_use_certificate(parsing->ssl, certificate) == 1;
  return parsing->openssl->SSL_CTX_ctrl(parsing->ssl, SSL_CTRL_CHAIN_CERT, 1, certificate) == 1;
}

/* True if there was at least one, and nothing but the end of the text stopped the reading. */
static bool use_certificates(Parsing *parsing, BIO *text, UseCertificate *use) {
  const OpenSsl *openssl = parsing->openssl;
  bool is_first = true;
  for (X509 *each; (each = openssl->PEM_read_bio_X509_AUX(text, NULL, refuse_passphrase, NULL));
       is_first = false) {
    bool is_used = !parsing->job.operation.is_cancelled && use(parsing, each, is_first);
    openssl->X509_free(each);
    if (!is_used) return false;
  }
  if (is_first || ERR_GET_REASON(openssl->ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    return false;
  openssl->ERR_clear_error();
  return true;
}

static bool use_key(const Parsing *parsing, BIO *text) {
  const OpenSsl *openssl = parsing->openssl;
  EVP_PKEY *key = openssl->PEM_read_bio_PrivateKey(text, NULL, refuse_passphrase, NULL);
  bool is_used = key != NULL && openssl->SSL_CTX_use_PrivateKey(parsing->ssl, key) == 1 &&
                 openssl->SSL_CTX_check_private_key(parsing->ssl) == 1;
  openssl->EVP_PKEY_free(key);
  return is_used;
}

static bool use_part(Parsing *parsing, Part part) {
  const OpenSsl *openssl = parsing->openssl;
  const Bytes *text = &parsing->texts[part];
  if (text->size == 0) return true;
  if (part == PART_FOLDERS)
    return openssl->X509_STORE_load_path(openssl->SSL_CTX_get_cert_store(parsing->ssl),
                                         text->data) == 1;
  BIO *input =
      text->size < INT_MAX ? openssl->BIO_new_mem_buf(text->data, (int)text->size - 1) : NULL;
  if (input == NULL) return false;
  bool is_used = part == PART_KEY
                     ? use_key(parsing, input)
                     : use_certificates(parsing, input, part == PART_CA ? trust : show);
  openssl->BIO_free(input);
  return is_used;
}

static bool use_parts(Parsing *parsing) {
  for (Part part = 0; part < PARTS; part++) {
    parsing->failed_part = part_names[part];
    if (!use_part(parsing, part)) return false;
  }
  return true;
}

/* OpenSSL must not tear itself down at exit, under a thread that is still in here. */
static void parse(Operation *operation) {
  Parsing *parsing = (Parsing *)operation;
  const OpenSsl *openssl = parsing->openssl;
  if (openssl->OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) != 1) return;
  openssl->ERR_clear_error();
  parsing->ssl = openssl->SSL_CTX_new(openssl->TLS_method());
  if (parsing->ssl == NULL || !configure(openssl, parsing->ssl) || !use_parts(parsing)) {
    parsing->error = openssl->ERR_get_error();
    openssl->SSL_CTX_free(parsing->ssl);
    parsing->ssl = NULL;
  }
  openssl->ERR_clear_error();
}

/* What OpenSSL keeps for a thread is freed now, since the program may exit while that thread ends.
 */
static void parse_on_thread(Operation *operation) {
  parse(operation);
  ((Parsing *)operation)->openssl->OPENSSL_thread_stop();
}

static void release(Operation *operation) {
  Parsing *parsing = (Parsing *)operation;
  parsing->openssl->SSL_CTX_free(parsing->ssl);
  for (Part part = 0; part < PARTS; part++) bytes_clear(&parsing->texts[part]);
}

static int finish(lua_State *L, Operation *operation) {
  Parsing *parsing = (Parsing *)operation;
  if (parsing->ssl != NULL) {
    TlsContext *context = tls_context_push(L, parsing->openssl, &parsing->ssl);
    context->has_folders = parsing->texts[PART_FOLDERS].size > 0;
    return 1;
  }
  int error = tls_is_out_of_memory(parsing->error) ? UV_ENOMEM : -parsing->job.job.error;
  if (error < 0) return io_error_push(L, error, "cannot set up TLS");
  const char *reason = tls_reason(parsing->openssl, parsing->error);
  if (parsing->failed_part == NULL)
    return io_error_push_as(L, IO_ERROR_TLS, "cannot set up TLS (%s)", reason);
  io_error_push_as(L, IO_ERROR_TLS, "%s", reason);
  lua_pushstring(L, parsing->failed_part);
  return 4;
}

int tls_parse(lua_State *L) {
  static const OperationKind kind = {.wait = OPERATION_WAIT("certificates to load"),
                                     .finish = finish,
                                     .cancel = job_cancel,
                                     .release = release};
  Task *task = wait_enter(L);
  lua_settop(L, PARTS);
  const OpenSsl *openssl = openssl_load(L);
  if (openssl == NULL) return 3;
  Parsing *parsing = operation_for_task(L, task, &kind, sizeof *parsing);
  parsing->openssl = openssl;
  for (Part part = 0; part < PARTS; part++) {
    size_t size = 0;
    const char *text = lua_tolstring(L, (int)part + 1, &size);
    if (text != NULL && !bytes_append(&parsing->texts[part], text, size + 1))
      raise_out_of_memory(L);
  }
  if (loop_is_simulated(task->loop)) { /* where a thread's speed must decide nothing */
    parse(&parsing->job.operation);
    return finish(L, &parsing->job.operation);
  }
  blocking_submit(task->loop, BLOCKING_FILES, &parsing->job, parse_on_thread);
  return operation_wait(L, task, &parsing->job.operation);
}

#endif

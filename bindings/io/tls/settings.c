/* Certificates and keys are read off the loop: the system's authorities alone take tens of
 * milliseconds to parse. */
#include "bindings/core/library.h"
#include "bindings/io/tls/tls.h"

#ifdef LULL_HAVE_OPENSSL

#include <stdlib.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/io/tls/library.h"
#include "runtime/base/traceback.h"
#include "runtime/work/blocking.h"

static const char *const names[] = {OPENSSL_FUNCTIONS(LIBRARY_NAME) NULL};
static const Library library = {"libssl.so.3", "libssl3", names};

typedef struct Loading {
  BlockingJob job;
  OpenSsl openssl; /* a copy, since the thread may outlive the Lua state */
  SSL_CTX *context;
  char *ca, *cert, *key;
  bool is_server;
  const char *failed_path; /* one of those three, or NULL */
  const char *failed_part; /* what that file should have held */
  unsigned long error;     /* OpenSSL's */
} Loading;

/* OpenSSL's own would ask at the terminal. */
static int refuse_passphrase(char *into, int size, int is_writing, void *data) {
  (void)into, (void)size, (void)is_writing, (void)data;
  return -1;
}

/* Sessions are never resumed. A ticket that a client leaves unread would turn its close into a
 * reset, which loses what it has yet to send. */
static bool configure(const OpenSsl *openssl, SSL_CTX *context, bool verifies) {
  int verify = verifies ? SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT : SSL_VERIFY_NONE;
  openssl->SSL_CTX_set_verify(context, verify, NULL);
  openssl->SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  openssl->SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
  openssl->SSL_CTX_ctrl(context, SSL_CTRL_MODE, SSL_MODE_RELEASE_BUFFERS, NULL);
  openssl->SSL_CTX_ctrl(context, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, NULL);
  return openssl->SSL_CTX_set_num_tickets(context, 0) == 1 &&
         openssl->SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL) == 1;
}

static bool blame(Loading *loading, const char *path, const char *part) {
  loading->failed_path = path;
  loading->failed_part = part;
  return false;
}

static bool load_authorities(Loading *loading) {
  const OpenSsl *openssl = &loading->openssl;
  if (loading->ca == NULL) {
    return loading->is_server || openssl->SSL_CTX_set_default_verify_paths(loading->context) == 1;
  }
  return openssl->SSL_CTX_load_verify_file(loading->context, loading->ca) == 1 ||
         blame(loading, loading->ca, "certificates in PEM form");
}

static bool load_identity(Loading *loading) {
  const OpenSsl *openssl = &loading->openssl;
  SSL_CTX *context = loading->context;
  if (loading->cert == NULL) return true;
  if (openssl->SSL_CTX_use_certificate_chain_file(context, loading->cert) != 1) {
    return blame(loading, loading->cert, "a certificate in PEM form");
  }
  const char *key = loading->key != NULL ? loading->key : loading->cert;
  return (openssl->SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1 &&
          openssl->SSL_CTX_check_private_key(context) == 1) ||
         blame(loading, key, "the certificate's key, in PEM form and with no passphrase");
}

/* OpenSSL must not tear itself down at exit, under a thread that is still in here. */
static void load(Operation *operation) {
  Loading *loading = (Loading *)operation;
  const OpenSsl *openssl = &loading->openssl;
  if (openssl->OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) != 1) return;
  openssl->ERR_clear_error();
  loading->context = openssl->SSL_CTX_new(openssl->TLS_method());
  if (loading->context == NULL ||
      !configure(openssl, loading->context, !loading->is_server || loading->ca != NULL) ||
      !load_authorities(loading) || !load_identity(loading)) {
    loading->error = openssl->ERR_get_error();
    openssl->SSL_CTX_free(loading->context);
    loading->context = NULL;
  }
  openssl->ERR_clear_error();
}

static void release(Operation *operation) {
  Loading *loading = (Loading *)operation;
  loading->openssl.SSL_CTX_free(loading->context);
  free(loading->ca);
  free(loading->cert);
  free(loading->key);
}

static int collect(lua_State *L) {
  TlsSettings *settings = lua_touserdata(L, 1);
  settings->openssl->SSL_CTX_free(settings->context);
  settings->context = NULL;
  return 0;
}

const ObjectType tls_settings_type = {
    .name = "lull.TlsSettings",
    .metamethods = (const luaL_Reg[]){{"__gc", collect}, {"__close", collect}, {NULL, NULL}}};

static int push_settings(lua_State *L, Loading *loading) {
  const OpenSsl *openssl = library_load(L, &library);
  TlsSettings *settings = object_new(L, &tls_settings_type, sizeof *settings, 0);
  settings->openssl = openssl;
  settings->context = loading->context;
  loading->context = NULL;
  return 1;
}

static int finish_load(lua_State *L, Operation *operation) {
  Loading *loading = (Loading *)operation;
  const char *path = loading->failed_path;
  if (loading->context != NULL) return push_settings(L, loading);
  if (loading->job.job.error != 0)
    return io_error_push(L, -loading->job.job.error, "cannot set up TLS");
  if (path != NULL && ERR_SYSTEM_ERROR(loading->error)) {
    return io_error_push(L, -ERR_GET_REASON(loading->error), "%s", path);
  }
  const char *reason = tls_reason(&loading->openssl, loading->error);
  if (path == NULL) return io_error_push_as(L, IO_ERROR_TLS, "cannot set up TLS (%s)", reason);
  return io_error_push_as(L, IO_ERROR_TLS, "%s: expected %s (%s)", path, loading->failed_part,
                          reason);
}

static char *copy_path(lua_State *L, int index) {
  if (lua_isnil(L, index)) return NULL;
  char *path = strdup(argument_text(L, index));
  if (path == NULL) raise_out_of_memory(L);
  return path;
}

int tls_load(lua_State *L) {
  static const OperationKind kind = {.wait = OPERATION_WAIT("certificates to load"),
                                     .finish = finish_load,
                                     .cancel = job_cancel,
                                     .release = release};
  Task *task = wait_enter(L);
  int error = library_prepare(L, &library);
  if (error != 0) return io_error_push(L, error, "cannot set up TLS");
  const OpenSsl *openssl = library_load(L, &library);
  lua_settop(L, 4);
  Loading *loading = operation_for_task(L, task, &kind, sizeof *loading);
  loading->openssl = *openssl;
  loading->is_server = lua_toboolean(L, 1);
  loading->ca = copy_path(L, 2);
  loading->cert = copy_path(L, 3);
  loading->key = copy_path(L, 4);
  blocking_submit(task->loop, BLOCKING_FILES, &loading->job, load);
  return operation_wait(L, task, &loading->job.operation);
}

#else

int tls_load(lua_State *L) { library_left_out(L, "TLS", "libssl-dev"); }

#endif

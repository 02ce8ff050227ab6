/* Certificates and keys are read on libuv's threads: the system's authorities alone take tens of
 * milliseconds to parse. */
#include "bindings/core/library.h"
#include "bindings/io/tls/tls.h"

#ifdef LULL_HAVE_OPENSSL

#include <stdlib.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/io/tls/library.h"
#include "runtime/base/traceback.h"

static const char *const names[] = {OPENSSL_FUNCTIONS(LIBRARY_NAME) NULL};
static const Library library = {"libssl.so.3", "libssl3", names};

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

static bool blame(TlsSettings *settings, const char *path, const char *part) {
  settings->failed_path = path;
  settings->failed_part = part;
  return false;
}

static bool load_authorities(TlsSettings *settings) {
  const OpenSsl *openssl = settings->openssl;
  if (settings->ca == NULL) {
    return settings->is_server || openssl->SSL_CTX_set_default_verify_paths(settings->context) == 1;
  }
  return openssl->SSL_CTX_load_verify_file(settings->context, settings->ca) == 1 ||
         blame(settings, settings->ca, "certificates in PEM form");
}

static bool load_identity(TlsSettings *settings) {
  const OpenSsl *openssl = settings->openssl;
  SSL_CTX *context = settings->context;
  if (settings->cert == NULL) return true;
  if (openssl->SSL_CTX_use_certificate_chain_file(context, settings->cert) != 1) {
    return blame(settings, settings->cert, "a certificate in PEM form");
  }
  const char *key = settings->key != NULL ? settings->key : settings->cert;
  return (openssl->SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1 &&
          openssl->SSL_CTX_check_private_key(context) == 1) ||
         blame(settings, key, "the certificate's key, in PEM form and with no passphrase");
}

/* OpenSSL must not tear itself down at exit, under a thread that is still in here. */
static void load(uv_work_t *request) {
  TlsSettings *settings = CONTAINER_OF(request, TlsSettings, request);
  const OpenSsl *openssl = settings->openssl;
  if (openssl->OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) != 1) return;
  openssl->ERR_clear_error();
  settings->context = openssl->SSL_CTX_new(openssl->TLS_method());
  if (settings->context == NULL ||
      !configure(openssl, settings->context, !settings->is_server || settings->ca != NULL) ||
      !load_authorities(settings) || !load_identity(settings)) {
    settings->error = openssl->ERR_get_error();
    openssl->SSL_CTX_free(settings->context);
    settings->context = NULL;
  }
  openssl->ERR_clear_error();
}

static void on_loaded(uv_work_t *request, int status) {
  (void)status;
  work_request_end(&CONTAINER_OF(request, TlsSettings, request)->work);
}

static void release(WorkRequest *work) {
  TlsSettings *settings = (TlsSettings *)work;
  settings->openssl->SSL_CTX_free(settings->context);
  free(settings->ca);
  free(settings->cert);
  free(settings->key);
}

static int finish_load(lua_State *L, Task *task) {
  const TlsSettings *settings = wait_subject(task);
  const char *path = settings->failed_path;
  if (settings->context != NULL) return 1;
  if (path != NULL && ERR_SYSTEM_ERROR(settings->error)) {
    return io_error_push(L, -ERR_GET_REASON(settings->error), "%s", path);
  }
  const char *reason = tls_reason(settings->openssl, settings->error);
  if (path == NULL) return io_error_push_as(L, IO_ERROR_TLS, "cannot set up TLS (%s)", reason);
  return io_error_push_as(L, IO_ERROR_TLS, "%s: expected %s (%s)", path, settings->failed_part,
                          reason);
}

static char *copy_path(lua_State *L, int index) {
  if (lua_isnil(L, index)) return NULL;
  char *path = strdup(argument_text(L, index));
  if (path == NULL) raise_out_of_memory(L);
  return path;
}

int tls_load(lua_State *L) {
  static const WaitKind kind = {.name = "certificates to load",
                                .source = SOURCE_WORK,
                                .finish = finish_load,
                                .undo = work_request_cancel};
  Task *task = wait_enter(L);
  const OpenSsl *openssl = library_load(L, &library);
  lua_settop(L, 4);
  TlsSettings *settings = work_request_new(L, sizeof *settings, release);
  settings->openssl = openssl;
  settings->is_server = lua_toboolean(L, 1);
  settings->ca = copy_path(L, 2);
  settings->cert = copy_path(L, 3);
  settings->key = copy_path(L, 4);
  int status = uv_queue_work(loop_uv(task->loop), &settings->request, load, on_loaded);
  if (status < 0) return io_error_push(L, status, "TLS");
  return work_request_wait(L, task, &settings->work, (uv_req_t *)&settings->request, &kind);
}

#else

int tls_load(lua_State *L) { library_left_out(L, "TLS", "libssl-dev"); }

#endif

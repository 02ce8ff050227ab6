/* "native.tls", which bindings/lull/tls.lua calls with checked arguments. */
#include "bindings/core/library.h"
#include "bindings/core/openers.h"

#ifdef LULL_HAVE_OPENSSL

#include "bindings/core/arguments.h"
#include "bindings/io/tls/parse.h"
#include "bindings/io/tls/transport.h"
#include "runtime/base/traceback.h"

/* system_paths() gives the file and the folder in which OpenSSL expects the system's authorities.
 */
static int system_paths(lua_State *L) {
  const OpenSsl *openssl = openssl_load(L);
  if (openssl == NULL) return 3;
  lua_pushstring(L, openssl->X509_get_default_cert_file());
  lua_pushstring(L, openssl->X509_get_default_cert_dir());
  return 2;
}

/* Bytes that were read ahead came in the clear, where anybody could have put them. They must not
 * pass for the peer's. Returns the count of the results of a failure, or 0. */
static int check_can_start(lua_State *L, Stream *stream) {
  if (stream->is_closed) return stream_failure(L, stream, IO_ERROR_CLOSED);
  if (tls_session_of(stream) != NULL) raise_misuse(L, "'start_tls': the stream has TLS already");
  if (stream->flushing) return io_error_push(L, UV_EBUSY, "%s", stream->name);
  if (stream->input.size == 0) return 0;
  return io_error_push_as(L, IO_ERROR_TLS, "%s: cannot start TLS with %I plain bytes unread",
                          stream->name, (lua_Integer)stream->input.size);
}

/* start(stream, context, is_server, verify, host, protocols) gives the stream at once. */
static int start(lua_State *L) {
  static const char *const levels[] = {"nothing", "chain", "host", NULL};
  Stream *stream = object_check(L, 1, &stream_type);
  const TlsContext *context = tls_context_check(L, 2);
  TlsRole role = {.is_server = lua_toboolean(L, 3),
                  .verify = (TlsVerify)luaL_checkoption(L, 4, NULL, levels),
                  .host = lua_isnoneornil(L, 5) ? NULL : argument_text(L, 5)};
  role.protocols = luaL_optlstring(L, 6, "", &role.protocols_size);
  int results = check_can_start(L, stream);
  if (results > 0) return results;
  int status = tls_start(stream, context, &role);
  lua_settop(L, 1);
  return status < 0 ? io_error_push(L, status, "%s: cannot start TLS", stream->name) : 1;
}

/* handshake(stream) gives the stream, or closes it. */
static int handshake(lua_State *L) {
  object_check(L, 1, &stream_type);
  lua_settop(L, 1);
  return stream_establish(L, wait_check(L));
}

/* protocol(stream) gives the name that ALPN chose, or nothing. */
static int protocol(lua_State *L) {
  const OpenSsl *openssl = openssl_load(L);
  const SSL *session = tls_session_of(object_check(L, 1, &stream_type));
  if (openssl == NULL || session == NULL) return 0;
  const unsigned char *name = NULL;
  unsigned size = 0;
  openssl->SSL_get0_alpn_selected(session, &name, &size);
  if (size == 0) return 0;
  lua_pushlstring(L, (const char *)name, size);
  return 1;
}

/* Writes at most `size` bytes of the certificate in PEM form. Returns its whole size, or 0. */
static size_t write_pem(const OpenSsl *openssl, const X509 *certificate, char *into, size_t size) {
  BIO *text = openssl->BIO_new(openssl->BIO_s_mem());
  char *data = NULL;
  size_t whole = 0;
  if (text != NULL && openssl->PEM_write_bio_X509(text, certificate) == 1)
    whole = (size_t)openssl->BIO_ctrl(text, BIO_CTRL_INFO, 0, (void *)&data);
  if (whole > 0 && whole <= size) memcpy(into, data, whole);
  openssl->BIO_free(text);
  return whole;
}

static const X509 *find_peer_certificate(const OpenSsl *openssl, const Stream *stream) {
  const SSL *session = tls_session_of(stream);
  return openssl != NULL && session != NULL ? openssl->SSL_get0_peer_certificate(session) : NULL;
}

/* peer_certificate(stream) gives it in PEM form, and the short name of its signature's algorithm;
 * or nothing. It is written twice, since nothing of OpenSSL's may be held while Lua allocates. */
static int peer_certificate(lua_State *L) {
  const Stream *stream = object_check(L, 1, &stream_type);
  const OpenSsl *openssl = openssl_load(L);
  const X509 *certificate = find_peer_certificate(openssl, stream);
  if (certificate == NULL) return 0;
  size_t size = write_pem(openssl, certificate, NULL, 0);
  char *room = lua_newuserdatauv(L, size, 0);
  if (find_peer_certificate(openssl, stream) == NULL) return 0;
  if (size == 0 || write_pem(openssl, certificate, room, size) != size) raise_out_of_memory(L);
  const char *signature = openssl->OBJ_nid2sn(openssl->X509_get_signature_nid(certificate));
  lua_pushlstring(L, room, size);
  lua_pushstring(L, signature);
  return 2;
}

int open_tls(lua_State *L) {
  static const luaL_Reg functions[] = {{"system_paths", system_paths},
                                       {"parse", tls_parse},
                                       {"start", start},
                                       {"handshake", handshake},
                                       {"protocol", protocol},
                                       {"peer_certificate", peer_certificate},
                                       {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  return 1;
}

#else

int open_tls(lua_State *L) { library_left_out(L, "TLS", "libssl-dev"); }

#endif

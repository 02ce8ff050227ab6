/* What drivers ask of OpenSSL beyond what lull.net does. */
#include "bindings/core/arguments.h"
#include "bindings/io/drivers/raw_socket.h"
#include "bindings/io/tls/transport.h"

#ifdef LULL_HAVE_OPENSSL

static const OpenSsl *load_or_raise(lua_State *L) {
  const OpenSsl *openssl = openssl_load(L);
  if (openssl == NULL) luaL_error(L, "%s", lua_tostring(L, -2));
  return openssl;
}

/* digest(algorithm, data) */
static int digest(lua_State *L) {
  const char *name = argument_text(L, 1);
  size_t size = 0, length = 0;
  const char *data = argument_bytes(L, 2, &size);
  unsigned char result[EVP_MAX_MD_SIZE];
  if (load_or_raise(L)->EVP_Q_digest(NULL, name, NULL, data, size, result, &length) != 1)
    return luaL_error(L, "OpenSSL cannot compute %s", name);
  lua_pushlstring(L, (const char *)result, length);
  return 1;
}

/* Runs one of OpenSSL's coders for base64, none of which makes a text twice as long. */
static int code_base64(lua_State *L, int (*coder)(unsigned char *, const unsigned char *, int)) {
  size_t size = 0;
  const char *data = argument_bytes(L, 1, &size);
  if (size > INT_MAX / 2) argument_error(L, 1, "the string is longer than 1 GiB");
  unsigned char *room = lua_newuserdatauv(L, 2 * size + 4, 0);
  int length = coder(room, (const unsigned char *)data, (int)size);
  if (length < 0) return 0;
  lua_pushlstring(L, (const char *)room, (size_t)length);
  return 1;
}

static int encode_base64(lua_State *L) { return code_base64(L, load_or_raise(L)->EVP_EncodeBlock); }

/* Each `=` of the padding comes out as a zero byte. */
static int decode_base64(lua_State *L) { return code_base64(L, load_or_raise(L)->EVP_DecodeBlock); }

static SSL *session_of(lua_State *L) {
  const Stream *stream = raw_socket_stream(object_check(L, 1, &raw_socket_type));
  return stream != NULL ? tls_session_of(stream) : NULL;
}

static int accept_any_certificate(int is_valid, X509_STORE_CTX *store) {
  (void)is_valid, (void)store;
  return 1;
}

/* configure_tls(socket, settings) comes before the handshake, and gives whether OpenSSL agreed. For
 * the settings, see bindings/lull/raw_socket.lua. */
static int configure_tls(lua_State *L) {
  const OpenSsl *openssl = load_or_raise(L);
  lua_Integer least = option_integer(L, 2, "least_version", 0, 0);
  lua_Integer most = option_integer(L, 2, "most_version", 0, 0);
  const char *ciphers = option_text(L, 2, "ciphers"), *suites = option_text(L, 2, "ciphersuites");
  bool is_optional = option_boolean(L, 2, "certificate_is_optional", false);
  SSL_verify_cb excuse = option_boolean(L, 2, "accepts_any", false) ? accept_any_certificate : NULL;
  SSL *session = session_of(L);
  if (session == NULL) return 0;
  int mode = is_optional ? SSL_VERIFY_PEER : SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
  if (is_optional || excuse != NULL) openssl->SSL_set_verify(session, mode, excuse);
  lua_pushboolean(
      L,
      (least == 0 || openssl->SSL_ctrl(session, SSL_CTRL_SET_MIN_PROTO_VERSION, least, NULL)) &&
          (most == 0 || openssl->SSL_ctrl(session, SSL_CTRL_SET_MAX_PROTO_VERSION, most, NULL)) &&
          (ciphers == NULL || openssl->SSL_set_cipher_list(session, ciphers)) &&
          (suites == NULL || openssl->SSL_set_ciphersuites(session, suites)));
  return 1;
}

/* describe_tls(socket) gives the version, OpenSSL's line about the cipher, its bits, what is wrong
 * with the peer's certificate or nil, and the name that the client asked for or nil. */
static int describe_tls(lua_State *L) {
  const OpenSsl *openssl = load_or_raise(L);
  const SSL *session = session_of(L);
  const SSL_CIPHER *cipher = session != NULL ? openssl->SSL_get_current_cipher(session) : NULL;
  char line[256], host[TLSEXT_MAXLEN_host_name + 1];
  if (cipher == NULL || openssl->SSL_CIPHER_description(cipher, line, sizeof line) == NULL)
    return 0;
  const char *name = openssl->SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
  (void)snprintf(host, sizeof host, "%s", name != NULL ? name : "");
  long verdict = openssl->SSL_get_verify_result(session);
  int bits = openssl->SSL_CIPHER_get_bits(cipher, NULL);
  lua_pushstring(L, openssl->SSL_get_version(session));
  lua_pushstring(L, line);
  lua_pushinteger(L, bits);
  lua_pushstring(L, verdict != X509_V_OK ? openssl->X509_verify_cert_error_string(verdict) : NULL);
  lua_pushstring(L, name != NULL ? host : NULL);
  return 5;
}

const luaL_Reg crypto_functions[] = {{"digest", digest},
                                     {"encode_base64", encode_base64},
                                     {"decode_base64", decode_base64},
                                     {"configure_tls", configure_tls},
                                     {"describe_tls", describe_tls},
                                     {NULL, NULL}};

#else

static int refuse(lua_State *L) { library_left_out(L, "OpenSSL", "libssl-dev"); }

/* The functions for TLS are never reached in such a build. */
const luaL_Reg crypto_functions[] = {
    {"digest", refuse}, {"encode_base64", refuse}, {"decode_base64", refuse}, {NULL, NULL}};

#endif

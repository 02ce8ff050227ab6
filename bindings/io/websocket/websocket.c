/* What lull/websocket.lua needs of C: the keys of the opening handshake, and the socket itself. */
#include "bindings/core/library.h"
#include "bindings/core/openers.h"

#if defined(LULL_HAVE_WSLAY) && defined(LULL_HAVE_OPENSSL)
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <uv.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/io/websocket/frames.h"
#include "bindings/io/websocket/socket.h"
#include "runtime/base/traceback.h"

#define KEY_SIZE 16

#define CRYPTO_FUNCTIONS(X) X(SHA1) X(EVP_EncodeBlock)

typedef struct Crypto {
  CRYPTO_FUNCTIONS(LIBRARY_POINTER)
} Crypto;

static const Crypto *load_crypto(lua_State *L) {
  static const char *const names[] = {CRYPTO_FUNCTIONS(LIBRARY_NAME) NULL};
  static const Library library = {"libcrypto.so.3", "libssl3", names};
  return library_load(L, &library);
}

/* For up to the size of a digest. */
static int push_base64(lua_State *L, const unsigned char *bytes, int size) {
  unsigned char text[2 * SHA_DIGEST_LENGTH];
  int length = load_crypto(L)->EVP_EncodeBlock(text, bytes, size);
  lua_pushlstring(L, (const char *)text, (size_t)length);
  return 1;
}

/* new_key(): random bytes, in base64. */
static int new_key(lua_State *L) {
  unsigned char key[KEY_SIZE];
  int status = frames_fill_random(loop_of(L), key, sizeof key);
  if (status < 0) raise_misuse(L, "cannot get random bytes: %s", uv_strerror(status));
  return push_base64(L, key, sizeof key);
}

/* digest(text): its SHA-1, in base64. */
static int digest(lua_State *L) {
  size_t size = 0;
  const char *text = argument_bytes(L, 1, &size);
  unsigned char sum[SHA_DIGEST_LENGTH];
  if (load_crypto(L)->SHA1((const unsigned char *)text, size, sum) == NULL)
    raise_misuse(L, "libcrypto cannot compute SHA-1");
  return push_base64(L, sum, sizeof sum);
}

/* The libraries are loaded here, so that a missing one is named before any connection is made. */
int open_websocket(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"new_key", new_key}, {"digest", digest}, {"open", websocket_open}, {NULL, NULL}};
  load_crypto(L);
  frames_init(L, &(Frames){0}, false);
  lua_newtable(L);
  functions_register(L, functions);
  return 1;
}

#elif defined(LULL_HAVE_WSLAY)

int open_websocket(lua_State *L) { library_left_out(L, "lull.websocket", "libssl-dev"); }

#else

int open_websocket(lua_State *L) { library_left_out(L, "lull.websocket", "libwslay-dev"); }

#endif

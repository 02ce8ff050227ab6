#include "bindings/io/tls/library.h"

#ifdef LULL_HAVE_OPENSSL

#include <pthread.h>

#include "bindings/io/io_error.h"

static const char *const names[] = {OPENSSL_FUNCTIONS(LIBRARY_NAME) NULL};
static const Library library = {"libssl.so.3", "libssl3", names};

/* The table is copied out of the Lua state, which a thread that parses certificates may outlive. */
const OpenSsl *openssl_load(lua_State *L) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static OpenSsl functions;
  int status = library_prepare(L, &library);
  if (status < 0) {
    io_error_push(L, status, "cannot set up TLS");
    return NULL;
  }
  const OpenSsl *loaded = library_load(L, &library);
  pthread_mutex_lock(&mutex);
  if (functions.TLS_method == NULL) functions = *loaded;
  pthread_mutex_unlock(&mutex);
  return &functions;
}

#endif

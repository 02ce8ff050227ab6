/* "native.tls", which lull's Lua calls with checked arguments. */
#include "bindings/core/arguments.h"
#include "bindings/core/openers.h"
#include "bindings/io/tls/tls.h"

/* connect(settings, host, stream) gives the stream after the handshake, or closes it. */
static int tls_connect(lua_State *L) {
  const char *host = argument_text(L, 2);
  Stream *stream = object_check(L, 3, &stream_type);
  Task *task = wait_check(L);
  int status = tls_start(L, 1, stream, host);
  return status < 0 ? io_error_push(L, status, "%s", stream->name) : stream_establish(L, task);
}

/* accept(settings, stream) gives the stream at once. Its first use makes the handshake. */
static int tls_accept(lua_State *L) {
  Stream *stream = object_check(L, 2, &stream_type);
  int status = tls_start(L, 1, stream, NULL);
  return status < 0 ? io_error_push(L, status, "%s", stream->name) : 1;
}

int open_tls(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"settings", tls_load}, {"connect", tls_connect}, {"accept", tls_accept}, {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  return 1;
}

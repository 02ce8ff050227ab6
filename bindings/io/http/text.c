/* "native.http_text": what lull/http_text.lua cannot do fast enough. */
#include "bindings/core/arguments.h"
#include "bindings/core/function.h"
#include "bindings/core/openers.h"
#include "bindings/io/http/target.h"

/* unescape(text, is_plus_a_space) */
static int unescape(lua_State *L) {
  Span text;
  text.data = argument_bytes(L, 1, &text.size);
  target_push_decoded(L, text, lua_toboolean(L, 2) ? ' ' : '+');
  return 1;
}

int open_http_text(lua_State *L) {
  static const luaL_Reg functions[] = {{"unescape", unescape}, {NULL, NULL}};
  lua_newtable(L);
  functions_register(L, functions);
  return 1;
}

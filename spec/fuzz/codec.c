/* Fuzzes the codec's decoder, and has the encoder write again whatever that accepts.
 *
 * Lua does not verify bytecode, so no loader is safe from a damaged binary chunk. The decoder is
 * therefore told to take its chunks as text here: Lua's compiler checks those, and everything that
 * the codec itself does with a function (numbering it, setting and joining its upvalues) still
 * runs. No chunk is ever called, and the state has no library that reaches outside it. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdlib.h>

#include "bindings/workers/codec/codec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int decode(lua_State *L) {
  CodecInput *input = lua_touserdata(L, 1);
  return codec_decode(L, input);
}

static int try_to_decode(lua_State *L, CodecInput input) {
  lua_settop(L, 0);
  lua_pushcfunction(L, decode);
  lua_pushlightuserdata(L, &input);
  return lua_pcall(L, 1, LUA_MULTRET, 0);
}

/* What the encoder has written, with the real bytecode of the same functions, has to be readable.
 */
static void go_round_again(lua_State *L) {
  int count = lua_gettop(L);
  Bytes message = {0};
  if (lua_checkstack(L, 3) && codec_encode(L, count, CODEC_SAME_PROCESS, &message) == CODEC_OK)
    if (try_to_decode(L, codec_input(&message)) != LUA_OK || lua_gettop(L) != count) abort();
  bytes_clear(&message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  lua_State *L = luaL_newstate();
  if (L == NULL) return 0;
  luaL_requiref(L, LUA_UTF8LIBNAME, luaopen_utf8, false);
  const char *bytes = (const char *)data;
  if (try_to_decode(L, (CodecInput){bytes, bytes + size, "t", false}) == LUA_OK) go_round_again(L);
  lua_close(L);
  return 0;
}

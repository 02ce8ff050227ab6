/* Fuzzes the Lua that reads a WebSocket's URL, a server's answer and a client's headers. None of it
 * may raise, and no URL may put a space or a line break into the request. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "bindings/modules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char check[] =
    "local handshake = ...\n"
    "return function(text)\n"
    "  local place = handshake.parse_url(text)\n"
    "  assert(not (place and (place.authority .. place.target):find '[%c ]'))\n"
    "  local lines = text:gmatch '([^\\n]*)\\n'\n"
    "  local stream = { write = assert, read_line = function() return lines(), 'end', 'EOF' end }\n"
    "  handshake.ask(stream, handshake.parse_url 'ws://a', {}, { 'chat' })\n"
    "  local headers = {}\n"
    "  for name, value in text:gmatch '\\n([%l-]+): ([^\\n]*)' do headers[name] = value end\n"
    "  handshake.answer({ method = 'GET', headers = headers }, { 'http://b' }, { 'chat' })\n"
    "end";

static lua_State *open_state(void) {
  lua_State *L = luaL_newstate();
  if (L == NULL) abort();
  luaL_openlibs(L);
  luaL_requiref(L, "lull", luaopen_lull, false);
  if (luaL_loadstring(L, check) != LUA_OK) abort();
  module_import(L, "websocket_handshake");
  lua_call(L, 1, 1);
  return L;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static lua_State *L;
  if (L == NULL) L = open_state();
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  if (lua_pcall(L, 1, 0, 0) == LUA_OK) return 0;
  (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

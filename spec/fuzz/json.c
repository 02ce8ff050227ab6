/* Fuzzes lull.json. The decoder must accept just the texts in which json_review finds no fault, and
 * a value that it gives must be written in a way that reads back to the same text. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "bindings/json/review.h"
#include "bindings/modules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char check[] =
    "local json = require 'lull.json'\n"
    "return function(text, is_valid)\n"
    "  local value, message = json.decode(text)\n"
    "  assert((value ~= nil) == is_valid, message)\n"
    "  if not is_valid then return pcall(json.encode, { [text] = text }) end\n"
    "  local sorted = json.encode(value, { sort = true })\n"
    "  local again = json.decode(json.encode(value, { indent = 1 }))\n"
    "  assert(json.encode(again, { sort = true }) == sorted)\n"
    "  assert(json.decode(json.encode(text)) == text)\n"
    "end";

static lua_State *open_state(void) {
  lua_State *L = luaL_newstate();
  if (L == NULL) abort();
  luaL_openlibs(L);
  luaL_requiref(L, "lull", luaopen_lull, false);
  if (luaL_dostring(L, check)) abort();
  return L;
}

static bool is_valid(const char *text, size_t size) {
  size_t mark = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
  JsonFault fault;
  Bytes widened = {0};
  if (!json_review(text + mark, size - mark, &fault, &widened)) abort();
  bytes_clear(&widened);
  return fault.cause[0] == '\0';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static lua_State *L;
  if (L == NULL) L = open_state();
  lua_pushvalue(L, -1);
  lua_pushboolean(L, is_valid(lua_pushlstring(L, (const char *)data, size), size));
  if (lua_pcall(L, 2, 0, 0) == LUA_OK) return 0;
  (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

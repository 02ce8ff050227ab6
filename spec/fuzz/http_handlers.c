/* Fuzzes the parsers that lull.http has in Lua: forms, queries, cookies and routes. None may raise,
 * and any text that is encoded must come back as it was. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "bindings/modules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char check[] =
    "local http = require 'lull.http'\n"
    "local function form(content_type, body)\n"
    "  local headers = { ['content-type'] = content_type }\n"
    "  local fields, message, code = http.form { headers = headers, body = body }\n"
    "  assert(fields or code == 'EINVAL' or code == 'EMSGSIZE', message)\n"
    "  return fields\n"
    "end\n"
    "local function params(request) return request.params end\n"
    "local router = http.router { ['GET /a/{x}/b'] = params, ['/a/{x...}'] = params }\n"
    "local multipart, urlencoded = 'multipart/form-data;', 'application/x-www-form-urlencoded'\n"
    "local part = '--B\\r\\ncontent-disposition: form-data; name=x\\r\\n\\r\\n'\n"
    "debug.sethook(count_line, 'l')\n"
    "return function(text)\n"
    "  local escaped, first, rest = http.escape(text), text:match '^([^\\n]*)\\n?(.*)'\n"
    "  form(multipart .. first, rest)\n"
    "  form(multipart .. 'boundary=B', text)\n"
    "  form(urlencoded, text)\n"
    "  assert(form(urlencoded, 'x=' .. escaped).x == text)\n"
    "  local fields = form(multipart .. 'boundary=B', part .. text .. '\\r\\n--B--')\n"
    "  assert(('\\r\\n' .. text):find('\\r\\n--B', 1, true) or fields.x == text)\n"
    "  http.parse_query(text)\n"
    "  assert(http.parse_query(escaped .. '=')[text][1] == '')\n"
    "  http.cookies { headers = { cookie = text } }\n"
    "  assert(http.cookies { headers = { cookie = http.cookie('x', text) } }.x == text)\n"
    "  router { method = 'GET', target = text, path = http.unescape(text) }\n"
    "  assert(router { method = 'PUT', target = '/a/' .. escaped, path = '/a/' .. text }.x == "
    "text)\n"
    "  local ok, err = pcall(http.router, { [first] = params, [rest] = params })\n"
    "  assert(ok or err:find 'bad argument', err)\n"
    "end";

/* libFuzzer cannot see which Lua code runs, so a line hook tells it. */
__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t steps[1 << 14];

static int count_line(lua_State *L) {
  static size_t previous;
  size_t line = (size_t)lua_tointeger(L, 2);
  steps[(previous * 251 + line) % sizeof steps]++;
  previous = line;
  return 0;
}

static lua_State *open_state(void) {
  lua_State *L = luaL_newstate();
  if (L == NULL) abort();
  luaL_openlibs(L);
  luaL_requiref(L, "lull", luaopen_lull, false);
  lua_register(L, "count_line", count_line);
  if (luaL_dostring(L, check)) abort();
  return L;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static lua_State *L;
  if (L == NULL) L = open_state();
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  int status = lua_pcall(L, 1, 0, 0);
  lua_gc(L, LUA_GCCOLLECT); /* garbage would make libFuzzer look for a leak after each input */
  if (status == LUA_OK) return 0;
  (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

/* The table lull.json. In a build without simdjson, this file and array.c are all of it. */
#include "bindings/core/library.h"
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "bindings/json/array.h"
#include "bindings/json/decode.h"
#include "bindings/json/encode.h"

#ifndef LULL_HAVE_SIMDJSON
int json_decode(lua_State *L) { library_left_out(L, "lull.json", "libsimdjson-dev"); }
int json_encode(lua_State *L) { return json_decode(L); }
#endif

int open_json(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"decode", json_decode}, {"encode", json_encode}, {"array", json_array}, {NULL, NULL}};
  json_push_array_metatable(L);
  lua_createtable(L, 0, 4);
  for (const luaL_Reg *function = functions; function->name != NULL; function++) {
    lua_pushvalue(L, -2);
    lua_pushnil(L);
    function_push(L, function->name, function->func, 2);
    lua_setfield(L, -2, function->name);
  }
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
  return 1;
}

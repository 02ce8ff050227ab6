#include "bindings/json/array.h"

#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"

#define JSON_TYPE_FIELD "__jsontype"

void json_push_array_metatable(lua_State *L) {
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "array");
  lua_setfield(L, -2, JSON_TYPE_FIELD);
}

bool json_is_marked_array(lua_State *L, int index) {
  int type = luaL_getmetafield(L, index, JSON_TYPE_FIELD);
  if (type == LUA_TNIL) return false;
  bool is_array = type == LUA_TSTRING && strcmp(lua_tostring(L, -1), "array") == 0;
  lua_pop(L, 1);
  return is_array;
}

int json_array(lua_State *L) {
  if (lua_isnoneornil(L, 1)) {
    lua_settop(L, 0);
    lua_newtable(L);
  }
  if (!lua_istable(L, 1)) argument_type_error(L, 1, "table");
  lua_settop(L, 1);
  if (json_is_marked_array(L, 1)) return 1;
  if (lua_getmetatable(L, 1)) argument_error(L, 1, "the table already has a metatable");
  lua_pushvalue(L, JSON_ARRAY_METATABLE);
  lua_setmetatable(L, 1);
  return 1;
}

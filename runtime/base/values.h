/* Several Lua values kept as one: a table, with their count at index 0. */
#ifndef LULL_RUNTIME_BASE_VALUES_H
#define LULL_RUNTIME_BASE_VALUES_H

#include <lauxlib.h>

/* Replaces the top `count` values by their table. */
static inline void values_pack(lua_State *L, int count) {
  luaL_checkstack(L, 2, "too many values");
  lua_createtable(L, count, 1);
  lua_insert(L, -count - 1);
  for (int index = count; index > 0; index--) lua_rawseti(L, -index - 1, index);
  lua_pushinteger(L, count);
  lua_rawseti(L, -2, 0);
}

/* Pushes the values of the table on top, and returns their count. */
static inline int values_unpack(lua_State *L) {
  int table = lua_gettop(L);
  lua_rawgeti(L, table, 0);
  int count = (int)lua_tointeger(L, -1);
  luaL_checkstack(L, count, "too many values");
  for (int index = 1; index <= count; index++) lua_rawgeti(L, table, index);
  return count;
}

#endif

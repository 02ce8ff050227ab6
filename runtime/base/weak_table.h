/* Tables that do not keep their keys, or their values, alive. */
#ifndef LULL_RUNTIME_BASE_WEAK_TABLE_H
#define LULL_RUNTIME_BASE_WEAK_TABLE_H

#include <lauxlib.h>

/* Pushes a new one. `mode` is "k" or "v". */
static inline void weak_table_push(lua_State *L, const char *mode) {
  lua_newtable(L);
  if (luaL_newmetatable(L, *mode == 'k' ? "lull.WeakKeys" : "lull.WeakValues")) {
    lua_pushstring(L, mode);
    lua_setfield(L, -2, "__mode");
  }
  lua_setmetatable(L, -2);
}

#endif

#include "bindings/core/function.h"

#include "runtime/scheduler/loop.h"

void function_push(lua_State *L, const char *name, lua_CFunction function, int extra) {
  lua_pushlightuserdata(L, loop_find(L));
  lua_pushstring(L, name);
  lua_rotate(L, -extra - 2, 2);
  lua_pushcclosure(L, function, extra + 2);
}

void functions_register(lua_State *L, const luaL_Reg *functions) {
  for (; functions != NULL && functions->name != NULL; functions++) {
    function_push(L, functions->name, functions->func, 0);
    lua_setfield(L, -2, functions->name);
  }
}

static int return_all(lua_State *L, int status, lua_KContext context) {
  (void)status, (void)context;
  return lua_gettop(L);
}

int function_call(lua_State *L) {
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
  return lua_gettop(L);
}

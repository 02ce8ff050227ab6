#include "bindings/core/overrides.h"

#include "bindings/core/exit.h"
#include "bindings/core/object.h"
#include "bindings/core/require.h"
#include "runtime/scheduler/cleanup.h"

/* Lua's own functions have no upvalues, and run in this frame so that their errors and levels are
 * what they would have been. */
int overrides_call_original(lua_State *L) {
  lua_CFunction original = lua_tocfunction(L, lua_upvalueindex(3));
  if (original != NULL && lua_getupvalue(L, lua_upvalueindex(3), 1) == NULL) return original(L);
  if (original != NULL) lua_pop(L, 1);
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

/* `load` returns an error of its reader or parser, but gives it to the message handler first, which
 * would take it for one that is unwinding. What fails here has only checked its arguments, and does
 * so again in the frame that has the function's name. */
static int load_without_handler(lua_State *L) {
  int count = lua_gettop(L);
  luaL_checkstack(L, count + 1, "too many arguments");
  lua_pushvalue(L, lua_upvalueindex(3));
  for (int index = 1; index <= count; index++) lua_pushvalue(L, index);
  if (lua_pcall(L, count, LUA_MULTRET, 0) == LUA_OK) return lua_gettop(L) - count;
  lua_settop(L, count);
  return overrides_call_original(L);
}

static void replace(lua_State *L, const char *library, const luaL_Reg *functions) {
  if (lua_getfield(L, -1, library) == LUA_TTABLE) {
    for (; functions->name != NULL; functions++) {
      if (lua_getfield(L, -1, functions->name) != LUA_TNIL)
        function_push(L, functions->name, functions->func, 1);
      lua_setfield(L, -2, functions->name);
    }
  }
  lua_pop(L, 1);
}

void overrides_install(lua_State *L) {
  static const luaL_Reg os_overrides[] = {{"exit", exit_at_once}, {NULL, NULL}};
  static const luaL_Reg base_overrides[] = {
      {"load", load_without_handler}, {"loadfile", load_without_handler}, {NULL, NULL}};
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  replace(L, LUA_GNAME, base_overrides);
  replace(L, "coroutine", coroutine_overrides);
  replace(L, "debug", debug_overrides);
  replace(L, "os", os_overrides);
  lua_pop(L, 1);
  require_install(L);
  cleanup_open(L);
}

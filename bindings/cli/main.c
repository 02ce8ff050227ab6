#include <lauxlib.h>
#include <lualib.h>

#include "bindings/core/run.h"
#include "bindings/core/workers.h"
#include "bindings/modules.h"
#include "runtime/failure.h"

#include <string.h>

static int run_script(lua_State *L) {
  char **arguments = lua_touserdata(L, 1);
  LoopOptions options = LOOP_DEFAULT_OPTIONS;
  if (*arguments != NULL && strcmp(*arguments, "--virtual-time") == 0) {
    options.virtual_time = true;
    arguments++;
  }
  luaL_openlibs(L);
  luaL_requiref(L, "lull", luaopen_lull, 0);
  lua_newtable(L);
  for (int index = 0; arguments[index] != NULL; index++) {
    lua_pushstring(L, arguments[index]);
    lua_rawseti(L, -2, index);
  }
  lua_setglobal(L, "arg");
  if (luaL_loadfile(L, *arguments) != LUA_OK) return lua_error(L);
  run_outermost(L, loop_find(L), &options, lua_gettop(L));
  lua_pushinteger(L, loop_find(L)->exit_status);
  return 1;
}

int main(int count, char **arguments) {
  workers_serve_if_asked(count, arguments);
  lua_State *L = luaL_newstate();
  if (L == NULL) return 1;
  failure_push_handler(L, true);
  lua_pushcfunction(L, run_script);
  lua_pushlightuserdata(L, arguments + 1);
  int status = 1;
  if (lua_pcall(L, 1, 1, 1) == LUA_OK) {
    status = lua_tointeger(L, -1) < 0 ? 0 : (int)lua_tointeger(L, -1);
  } else {
    failure_resolve(L, 1);
    failure_print(L, -1, NULL);
  }
  lua_close(L);
  return status;
}

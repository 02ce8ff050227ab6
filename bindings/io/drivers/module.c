/* "native.drivers", on which lull.luasocket and lull.cosocket are written. */
#include "bindings/core/openers.h"
#include "bindings/io/drivers/raw_socket.h"
#include "bindings/io/sim/simulation.h"

/* set_class(object, metatable) gives the object, or a new one for nil. Drivers tell a socket from
 * their own wrappers by its being a userdata. */
static int set_class(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  if (lua_isnil(L, 1)) {
    lua_newuserdatauv(L, 0, 0);
    lua_replace(L, 1);
  }
  lua_settop(L, 2);
  lua_setmetatable(L, 1);
  return 1;
}

static int is_worker(lua_State *L) {
  lua_pushboolean(L, loop_is_worker(loop_of(L)));
  return 1;
}

static int is_simulated(lua_State *L) {
  lua_pushboolean(L, loop_is_simulated(loop_of(L)));
  return 1;
}

/* A text that tells simulated hosts apart, since they must not share connections. */
static int origin(lua_State *L) {
  if (loop_is_simulated(loop_of(L)))
    simulation_push_origin(L);
  else
    lua_pushliteral(L, "");
  return 1;
}

int open_drivers(lua_State *L) {
  static const luaL_Reg functions[] = {{"set_class", set_class},
                                       {"is_worker", is_worker},
                                       {"is_simulated", is_simulated},
                                       {"origin", origin},
                                       {NULL, NULL}};
  lua_newtable(L);
  functions_register(L, functions);
  functions_register(L, raw_socket_functions);
  functions_register(L, transfer_functions);
  functions_register(L, readiness_functions);
  functions_register(L, option_functions);
  functions_register(L, crypto_functions);
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
  return 1;
}

#include "bindings/modules.h"

int open_net(lua_State *L) {
  lua_newtable(L);
  return 1;
}

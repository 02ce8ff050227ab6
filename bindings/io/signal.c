#include "bindings/modules.h"

int open_signal(lua_State *L) {
  lua_newtable(L);
  return 1;
}

#include "bindings/modules.h"

int open_process(lua_State *L) {
  lua_newtable(L);
  return 1;
}

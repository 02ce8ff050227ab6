#include "bindings/modules.h"

int open_http_server(lua_State *L) {
  lua_newtable(L);
  return 1;
}

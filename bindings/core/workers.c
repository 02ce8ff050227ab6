#include "bindings/modules.h"

void register_workers(lua_State *L) { (void)L; }

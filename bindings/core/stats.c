#include "bindings/modules.h"

void register_stats(lua_State *L) { (void)L; }

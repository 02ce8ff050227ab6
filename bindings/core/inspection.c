#include "bindings/modules.h"

void register_inspection(lua_State *L) { (void)L; }

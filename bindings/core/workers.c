#include "bindings/core/workers.h"

#include "bindings/modules.h"

void register_workers(lua_State *L) { (void)L; }
void workers_push_stats(lua_State *L) { lua_newtable(L); }
void workers_serve_if_asked(int count, char **arguments) { (void)count, (void)arguments; }

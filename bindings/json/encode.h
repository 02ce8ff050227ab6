#ifndef LULL_BINDINGS_JSON_ENCODE_H
#define LULL_BINDINGS_JSON_ENCODE_H

#include <lua.h>

/* json.encode. It needs the upvalues that array.h and workspace.h name. */
int json_encode(lua_State *L);

#endif

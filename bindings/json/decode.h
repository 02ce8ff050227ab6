#ifndef LULL_BINDINGS_JSON_DECODE_H
#define LULL_BINDINGS_JSON_DECODE_H

#include <lua.h>

/* json.decode. It needs the upvalues that array.h and workspace.h name. */
int json_decode(lua_State *L);

#endif

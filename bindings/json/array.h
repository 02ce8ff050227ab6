/* Tables that are marked as arrays. The mark is a field of the metatable, `__jsontype = "array"`:
 * unlike the metatable's identity, that survives being copied to a worker. */
#ifndef LULL_BINDINGS_JSON_ARRAY_H
#define LULL_BINDINGS_JSON_ARRAY_H

#include <lua.h>
#include <stdbool.h>

/* The upvalue in which every function of lull.json has the metatable. */
#define JSON_ARRAY_METATABLE lua_upvalueindex(3)

void json_push_array_metatable(lua_State *L);
bool json_is_marked_array(lua_State *L, int index);

/* json.array. */
int json_array(lua_State *L);

#endif

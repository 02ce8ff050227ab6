/* Functions and userdata types as Lua sees them. */
#ifndef LULL_BINDINGS_CORE_OBJECT_H
#define LULL_BINDINGS_CORE_OBJECT_H

#include <lauxlib.h>
#include <lua.h>

/* An object's struct begins with a pointer to its type, which is how it is recognised. An object
 * can be used after its `__gc`, by another finalizer, so that must leave it valid and closed. */
typedef struct ObjectType {
  const char *name;            /* "lull.Queue" */
  const luaL_Reg *methods;     /* or NULL */
  const luaL_Reg *metamethods; /* or NULL; an `__index` here is used where `methods` has no entry */
} ObjectType;

/* Pushes `function` with the upvalues that every function of lull has: the loop (see loop_of) and
 * its own name. Above those come `extra` upvalues, popped from the stack. */
void function_push(lua_State *L, const char *name, lua_CFunction function, int extra);

/* Sets each of `functions`, made in that way, in the table on top of the stack. */
void functions_register(lua_State *L, const luaL_Reg *functions);

/* A C function that calls its first argument with the rest, and returns the results. The callee
 * may wait, has no Lua caller to blame, and counts towards Lua's limit on C calls. */
int function_call(lua_State *L);

/* The name of the running function. */
static inline const char *function_name(lua_State *L) {
  return lua_tostring(L, lua_upvalueindex(2));
}

/* Set a field of the table on top of the stack. */
void field_set_integer(lua_State *L, const char *key, lua_Integer value);
void field_set_number(lua_State *L, const char *key, lua_Number value);

/* Pushes a new object, zeroed but for its type. */
void *object_new(lua_State *L, const ObjectType *type, size_t size, int user_values);

/* Pushes the table of a type's methods, so that a module can add some that are written in Lua. */
void object_push_methods(lua_State *L, const ObjectType *type);

/* The object at `index`, or NULL if it is anything else. */
static inline void *object_test(lua_State *L, int index, const ObjectType *type) {
  const ObjectType **object = lua_touserdata(L, index);
  return object != NULL && lua_rawlen(L, index) >= sizeof(void *) && *object == type ? object
                                                                                     : NULL;
}

_Noreturn void object_refuse(lua_State *L, int index, const ObjectType *type);

/* The object at `index`, or a "bad argument" error. */
static inline void *object_check(lua_State *L, int index, const ObjectType *type) {
  void *object = object_test(L, index, type);
  if (object == NULL) object_refuse(L, index, type);
  return object;
}

#endif

/* Userdata types as Lua sees them. */
#ifndef LULL_BINDINGS_CORE_OBJECT_H
#define LULL_BINDINGS_CORE_OBJECT_H

#include "bindings/core/function.h"

/* See choice.h. */
struct Choice;
typedef int SelectFunction(lua_State *L, int index, struct Choice *choice);

/* An object's struct begins with a pointer to its type, which is how it is recognised. An object
 * can be used after its `__gc`, by another finalizer, so that must leave it valid and closed. */
typedef struct ObjectType {
  const char *name;            /* "lull.Queue" */
  const luaL_Reg *methods;     /* or NULL */
  const luaL_Reg *metamethods; /* or NULL; an `__index` here is used where `methods` has no entry */
  SelectFunction *select;      /* or NULL */
} ObjectType;

/* Set a field of the table on top of the stack. */
void field_set_integer(lua_State *L, const char *key, lua_Integer value);
void field_set_number(lua_State *L, const char *key, lua_Number value);

/* Pushes a new object, zeroed but for its type. */
void *object_new(lua_State *L, const ObjectType *type, size_t size, int user_values);

/* Pushes the table of a type's methods, so that a module can add some that are written in Lua. */
void object_push_methods(lua_State *L, const ObjectType *type);

/* Pushes the metatable that all those tables share, whose `__index` gives hints. */
void object_push_methods_metatable(lua_State *L);

/* The object at `index`, or NULL if it is anything else. */
static inline void *object_test(lua_State *L, int index, const ObjectType *type) {
  const ObjectType **object = lua_touserdata(L, index);
  return object != NULL && lua_rawlen(L, index) >= sizeof(void *) && *object == type ? object
                                                                                     : NULL;
}

/* The type of the object at `index`, or NULL if it is no object of lull's. */
const ObjectType *object_type_of(lua_State *L, int index);

_Noreturn void object_refuse(lua_State *L, int index, const ObjectType *type);

/* The object at `index`, or a "bad argument" error. */
static inline void *object_check(lua_State *L, int index, const ObjectType *type) {
  void *object = object_test(L, index, type);
  if (object == NULL) object_refuse(L, index, type);
  return object;
}

#endif

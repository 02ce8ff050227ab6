#include "bindings/core/object.h"

#include <string.h>

#include "bindings/core/arguments.h"

/* Each call of a method looks in two tables. Sized by Lua, they would be full of collisions. */
#define SPARSE_SIZE 64

/* Under this key, a metatable holds its ObjectType. */
static const char type_key = 0;

void field_set_integer(lua_State *L, const char *key, lua_Integer value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, key);
}

void field_set_number(lua_State *L, const char *key, lua_Number value) {
  lua_pushnumber(L, value);
  lua_setfield(L, -2, key);
}

/* Its upvalues are the methods and the type's own `__index`. */
static int index_with_fallback(lua_State *L) {
  lua_pushvalue(L, 2);
  if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TNIL) return 1;
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_pushvalue(L, 1);
  lua_pushvalue(L, 2);
  lua_call(L, 2, 1);
  return 1;
}

void object_push_methods_metatable(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, "lull.methods");
}

/* `__metatable` keeps scripts from calling a finalizer by hand. `methods` is for completion. */
static void build_metatable(lua_State *L, const ObjectType *type) {
  lua_createtable(L, 0, SPARSE_SIZE);
  functions_register(L, type->metamethods);
  lua_pushstring(L, type->name);
  lua_setfield(L, -2, "__name");
  lua_pushlightuserdata(L, (void *)type);
  lua_rawsetp(L, -2, &type_key);
  lua_pushstring(L, type->name);
  lua_setfield(L, -2, "__metatable");
  lua_createtable(L, 0, SPARSE_SIZE);
  functions_register(L, type->methods);
  object_push_methods_metatable(L);
  lua_setmetatable(L, -2);
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "methods");
  if (lua_getfield(L, -2, "__index") != LUA_TNIL)
    lua_pushcclosure(L, index_with_fallback, 2);
  else
    lua_pop(L, 1);
  lua_setfield(L, -2, "__index");
}

static void push_metatable(lua_State *L, const ObjectType *type) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, type) != LUA_TNIL) return;
  lua_pop(L, 1);
  luaL_checkstack(L, 8, NULL);
  build_metatable(L, type);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, type);
}

void *object_new(lua_State *L, const ObjectType *type, size_t size, int user_values) {
  const ObjectType **object = lua_newuserdatauv(L, size, user_values);
  memset((void *)object, 0, size);
  *object = type;
  push_metatable(L, type);
  lua_setmetatable(L, -2);
  return (void *)object;
}

void object_push_methods(lua_State *L, const ObjectType *type) {
  push_metatable(L, type);
  lua_getfield(L, -1, "methods");
  lua_remove(L, -2);
}

const ObjectType *object_type_of(lua_State *L, int index) {
  if (!lua_getmetatable(L, index)) return NULL;
  lua_rawgetp(L, -1, &type_key);
  const ObjectType *type = lua_touserdata(L, -1);
  lua_pop(L, 2);
  return type != NULL && object_test(L, index, type) != NULL ? type : NULL;
}

static bool has_method(const ObjectType *type, const char *name) {
  for (const luaL_Reg *method = type->methods; method != NULL && method->name != NULL; method++)
    if (strcmp(method->name, name) == 0) return true;
  return false;
}

void object_refuse(lua_State *L, int index, const ObjectType *type) {
  if (index == 1 && has_method(type, function_name(L))) argument_self_error(L, type->name);
  argument_type_error(L, index, type->name);
}

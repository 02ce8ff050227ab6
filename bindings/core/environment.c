#include "bindings/core/environment.h"

#include <lauxlib.h>
#include <lualib.h>

/* Room for the names below, and for the functions of the largest library. */
#define TABLE_SIZE 32

static const char environment_key = 0;

static const char *const functions[] = {
    "assert", "collectgarbage", "error",    "getmetatable", "ipairs", "load",   "next",
    "pairs",  "pcall",          "print",    "rawequal",     "rawget", "rawlen", "rawset",
    "select", "setmetatable",   "tonumber", "tostring",     "type",   "xpcall", NULL};

static const char *const libraries[] = {LUA_COLIBNAME,   LUA_DBLIBNAME,   LUA_IOLIBNAME,
                                        LUA_MATHLIBNAME, LUA_OSLIBNAME,   LUA_STRLIBNAME,
                                        LUA_TABLIBNAME,  LUA_UTF8LIBNAME, NULL};

/* Replaces the table on top by a copy. */
static void copy_library(lua_State *L) {
  lua_createtable(L, 0, TABLE_SIZE);
  for (lua_pushnil(L); lua_next(L, -3);) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, -4);
  }
  lua_remove(L, -2);
}

/* From the table on top to the one below it. A host may have left any of the names out. */
static void copy_fields(lua_State *L, const char *const *names) {
  for (; *names != NULL; names++) {
    lua_pushstring(L, *names);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, -3) == LUA_TTABLE) copy_library(L);
    lua_rawset(L, -4);
  }
}

static void fall_back_on_globals(lua_State *L) {
  lua_pushglobaltable(L);
  lua_setfield(L, -2, LUA_GNAME);
  lua_createtable(L, 0, 2);
  lua_pushglobaltable(L);
  lua_setfield(L, -2, "__index");
  lua_pushglobaltable(L);
  lua_setfield(L, -2, "__newindex");
  lua_setmetatable(L, -2);
}

void environment_capture(lua_State *L) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_createtable(L, 0, TABLE_SIZE);
  lua_pushglobaltable(L);
  copy_fields(L, functions);
  lua_pop(L, 1);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  copy_fields(L, libraries);
  lua_pop(L, 1);
  fall_back_on_globals(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &environment_key);
}

void environment_push(lua_State *L) { lua_rawgetp(L, LUA_REGISTRYINDEX, &environment_key); }

/* What crosses by name. A name is that of a module; or that, a NUL, and the key of a function
 * or table in it.
 *
 * An index with weak keys leads from values to names. Modules are searched only when the set of
 * them has changed, or for a function that could not be copied. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <string.h>

#include "bindings/workers/codec/format.h"
#include "runtime/base/traceback.h"

static const char names_key = 0;
enum { FINGERPRINT = 1 }; /* its key in the index */

static const char *const libraries[] = {"coroutine", "debug",  "io",    "math", "os",
                                        "package",   "string", "table", "utf8", NULL};

static const char *const base_functions[] = {
    "assert",   "collectgarbage", "dofile",  "error",  "getmetatable", "ipairs",   "load",
    "loadfile", "next",           "pairs",   "pcall",  "print",        "rawequal", "rawget",
    "rawlen",   "rawset",         "require", "select", "setmetatable", "tonumber", "tostring",
    "type",     "warn",           "xpcall",  NULL};

static bool is_among(const char *word, const char *const *words) {
  while (*words != NULL && strcmp(word, *words) != 0) words++;
  return *words != NULL;
}

/* The chunk name of the function on top. */
static const char *source_of(lua_State *L) {
  lua_Debug function;
  lua_pushvalue(L, -1);
  lua_getinfo(L, ">S", &function);
  return function.source;
}

/* Whether the function on top is in C, or one of lull's own. */
static bool is_built_in(lua_State *L) { return !traceback_find_definition(L, -1, &(lua_Debug){0}); }

/* Whether the function on top was defined in the file `script`, which may be NULL. */
static bool is_from_script(lua_State *L, const char *script) {
  const char *source = source_of(L);
  return script != NULL && source[0] == '@' && strcmp(source + 1, script) == 0;
}

/* Pushes `key` of the value at `index`, or nil, without running any metamethod. */
static int push_raw_field(lua_State *L, int index, const char *key) {
  if (!lua_istable(L, index)) {
    lua_pushnil(L);
    return LUA_TNIL;
  }
  index = lua_absindex(L, index);
  lua_pushstring(L, key);
  return lua_rawget(L, index);
}

typedef struct Indexer {
  lua_State *L;
  int names;
  const char *script; /* the main script's path, or NULL */
} Indexer;

/* What a program has added to a standard library, or its main script to any module, is not there
 * when the worker loads that module. */
static bool is_member(const Indexer *indexer, const char *module, const char *key) {
  lua_State *L = indexer->L;
  if (lua_istable(L, -1)) return strcmp(module, LUA_GNAME) != 0 && !is_among(module, libraries);
  if (strcmp(module, LUA_GNAME) == 0) return is_built_in(L) && is_among(key, base_functions);
  if (is_built_in(L)) return true;
  return !is_from_script(L, indexer->script) && !is_among(module, libraries) &&
         strcmp(module, "lull") != 0;
}

/* Names the functions and tables of the module on top that have no name yet. */
static void index_fields(const Indexer *indexer, const char *module) {
  lua_State *L = indexer->L;
  if (!lua_istable(L, -1)) return;
  int table = lua_gettop(L);
  for (lua_pushnil(L); lua_next(L, table); lua_settop(L, table + 1)) {
    if (lua_type(L, -2) != LUA_TSTRING || !(lua_isfunction(L, -1) || lua_istable(L, -1))) continue;
    if (!is_member(indexer, module, lua_tostring(L, -2))) continue;
    lua_pushvalue(L, -1);
    if (lua_rawget(L, indexer->names) != LUA_TNIL) continue;
    lua_pop(L, 1);
    lua_pushlstring(L, module, strlen(module) + 1);
    lua_pushvalue(L, table + 1);
    lua_concat(L, 2);
    lua_rawset(L, indexer->names);
  }
}

static void index_library(const Indexer *indexer, int loaded, const char *library) {
  push_raw_field(indexer->L, loaded, library);
  index_fields(indexer, library);
  lua_pop(indexer->L, 1);
}

/* The libraries come first, so that a module which passes on `print` does not claim it. */
static void index_modules(const Indexer *indexer, int loaded) {
  lua_State *L = indexer->L;
  index_library(indexer, loaded, LUA_GNAME);
  for (const char *const *library = libraries; *library != NULL; library++)
    index_library(indexer, loaded, *library);
  index_library(indexer, loaded, "lull");
  for (lua_pushnil(L); lua_next(L, loaded); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING || !(lua_istable(L, -1) || lua_isfunction(L, -1))) continue;
    index_fields(indexer, lua_tostring(L, -2));
    lua_pushvalue(L, -1);
    lua_pushvalue(L, -3);
    lua_rawset(L, indexer->names);
  }
}

/* A number that changes when a module is loaded, dropped or replaced. */
static lua_Integer fingerprint(lua_State *L) {
  lua_Unsigned sum = 0;
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
    sum = (sum ^ (uintptr_t)lua_topointer(L, -1)) * 0x100000001b3U + 1;
  lua_pop(L, 1);
  return (lua_Integer)sum;
}

static const char *push_script_path(lua_State *L) {
  lua_pushglobaltable(L);
  if (push_raw_field(L, -1, "arg") != LUA_TTABLE) return NULL;
  return lua_rawgeti(L, -1, 0) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
}

static void push_new_index(lua_State *L) {
  lua_newtable(L);
  Indexer indexer = {.L = L, .names = lua_gettop(L)};
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "k");
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
  lua_pushinteger(L, fingerprint(L));
  lua_rawseti(L, -2, FINGERPRINT);
  indexer.script = push_script_path(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  index_modules(&indexer, lua_gettop(L));
  lua_settop(L, indexer.names);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &names_key);
}

void codec_push_names(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &names_key) == LUA_TTABLE) {
    lua_rawgeti(L, -1, FINGERPRINT);
    bool is_fresh = lua_tointeger(L, -1) == fingerprint(L);
    lua_pop(L, 1);
    if (is_fresh) return;
  }
  lua_pop(L, 1);
  push_new_index(L);
}

typedef struct StockSearch {
  lua_CFunction function;
  char name[32];
  int size;
} StockSearch;

static int search_stock(lua_State *L) {
  StockSearch *search = lua_touserdata(L, 1);
  luaL_openlibs(L);
  lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
      if (lua_tocfunction(L, -1) == search->function)
        search->size = snprintf(search->name, sizeof search->name, "%s%c%s", lua_tostring(L, -4),
                                '\0', lua_tostring(L, -2));
  return 0;
}

/* A standard function keeps its name after something has taken its place, as lull's own take that
 * of `coroutine.wrap`. A fresh state still knows it. */
static void index_stock_function(lua_State *L, int names) {
  StockSearch search = {.function = lua_tocfunction(L, -1)};
  if (search.function == NULL) return;
  lua_State *stock = luaL_newstate();
  if (stock == NULL) raise_out_of_memory(L);
  lua_pushcfunction(stock, search_stock);
  lua_pushlightuserdata(stock, &search);
  int status = lua_pcall(stock, 1, 0, 0);
  lua_close(stock);
  if (status != LUA_OK) raise_out_of_memory(L);
  if (search.size <= 0 || search.size >= (int)sizeof search.name) return;
  lua_pushvalue(L, -1);
  lua_pushlstring(L, search.name, (size_t)search.size);
  lua_rawset(L, names);
}

static bool look_up(lua_State *L, int names) {
  lua_pushvalue(L, -1);
  if (lua_rawget(L, names) == LUA_TSTRING) return true;
  lua_pop(L, 1);
  return false;
}

static void reindex(lua_State *L, int names) {
  push_new_index(L);
  lua_replace(L, names);
}

bool codec_push_name(lua_State *L, int names) {
  if (look_up(L, names)) return true;
  if (!lua_isfunction(L, -1) || !is_built_in(L)) return false;
  index_stock_function(L, names);
  if (look_up(L, names)) return true;
  reindex(L, names);
  return look_up(L, names);
}

bool codec_is_field(lua_State *L) { return strlen(lua_tostring(L, -1)) < lua_rawlen(L, -1); }

/* For a table and, on top, its name. The index does not notice a field that has been replaced. */
static bool is_still_field(lua_State *L) {
  const char *module = lua_tostring(L, -1);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  push_raw_field(L, -1, module);
  push_raw_field(L, -1, module + strlen(module) + 1);
  bool is_same = lua_rawequal(L, -1, -5);
  lua_pop(L, 3);
  return is_same;
}

/* For a key and its value, on top. */
static bool is_metamethod(lua_State *L) {
  return lua_type(L, -2) == LUA_TSTRING && strncmp(lua_tostring(L, -2), "__", 2) == 0 &&
         (lua_isfunction(L, -1) || lua_istable(L, -1));
}

/* Other tables are data, whose changes must cross. So must a method that the script has added. */
bool codec_is_class(lua_State *L, bool is_metatable) {
  if (!is_still_field(L)) return false;
  int top = lua_gettop(L);
  const char *script = push_script_path(L);
  bool has_metamethod = false, is_extended = false;
  for (lua_pushnil(L); lua_next(L, top - 1); lua_pop(L, 1)) {
    has_metamethod |= is_metamethod(L);
    is_extended |= lua_isfunction(L, -1) && is_from_script(L, script);
  }
  lua_settop(L, top);
  return (is_metatable || has_metamethod) && !is_extended;
}

static void push_module(lua_State *L, const char *module) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  push_raw_field(L, -1, module);
  lua_remove(L, -2);
  if (lua_toboolean(L, -1)) return;
  lua_pop(L, 1);
  lua_getglobal(L, "require");
  lua_pushstring(L, module);
  lua_call(L, 1, 1);
}

void codec_resolve_name(lua_State *L, const char *noun) {
  int name = lua_gettop(L);
  size_t size = 0;
  const char *module = lua_tolstring(L, name, &size);
  size_t key_at = strlen(module) + 1;
  push_module(L, module);
  if (key_at <= size) {
    lua_pushlstring(L, module + key_at, size - key_at);
    if (!lua_istable(L, -2) || lua_gettable(L, -2) == LUA_TNIL)
      luaL_error(L, "%s '%s' crosses by name, but module '%s' lacks it when loaded afresh", noun,
                 module + key_at, module);
  }
  lua_replace(L, name);
  lua_settop(L, name);
}

/* busted runs each spec file in such an `_ENV`, through which all of busted can be reached. */
bool codec_is_globals_proxy(lua_State *L) {
  int top = lua_gettop(L);
  bool is_proxy = luaL_getmetafield(L, top, "__index") == LUA_TFUNCTION &&
                  strstr(source_of(L), "busted/environment.lua") != NULL;
  lua_settop(L, top);
  return is_proxy;
}

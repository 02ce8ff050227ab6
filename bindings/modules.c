#include "bindings/modules.h"

#include <lauxlib.h>
#include <string.h>

#include "bindings/core/blocking_calls.h"
#include "bindings/core/environment.h"
#include "bindings/core/openers.h"
#include "bindings/core/overrides.h"
#include "bindings/workers/workers.h"
#include "runtime/scheduler/loop.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static const luaL_Reg native_modules[] = {{"native.core", open_core},
                                          {"native.search", open_search},
                                          {"native.failure", open_failure},
                                          {"native.net", open_net},
                                          {"native.tls", open_tls},
                                          {"native.fs", open_fs},
                                          {"native.process", open_process},
                                          {"native.signal", open_signal},
                                          {"native.http_client", open_http_client},
                                          {"native.http_server", open_http_server},
                                          {"native.http_files", open_http_files},
                                          {"native.http_text", open_http_text},
                                          {"native.sqlite", open_sqlite},
                                          {"native.drivers", open_drivers},
                                          {"native.sim", open_sim},
                                          {"native.websocket", open_websocket},
                                          {"native.redis", open_redis},
                                          {"json", open_json}};

/* The table `lull` is made of these parts in C, and of the fields of these in Lua. */
static void (*const native_parts[])(lua_State *L) = {
    register_time,      register_tasks,  register_scopes,     register_run,
    register_generator, register_queue,  register_locks,      register_events,
    register_workers,   register_select, register_task_local, register_reporter,
    register_simulation};
static const char *const lua_parts[] = {"combinators", "on_demand"};

static const char *const public_modules[] = {
    "net",       "fs",    "process", "signal",    "http",     "sqlite", "json",
    "websocket", "redis", "busted",  "luasocket", "cosocket", "sim"};

/* In the registry: what has been imported, by name. */
static const char imported_key[] = "lull.imported";

static int import(lua_State *L) {
  module_import(L, luaL_checkstring(L, 1));
  return 1;
}

static void push_loader(lua_State *L, const char *name) {
  for (size_t index = 0; index < COUNT_OF(native_modules); index++) {
    if (strcmp(native_modules[index].name, name) != 0) continue;
    lua_pushcfunction(L, native_modules[index].func);
    return;
  }
  const EmbeddedChunk *chunk = embedded_chunks;
  while (chunk->name != NULL && strcmp(chunk->name, name) != 0) chunk++;
  if (chunk->name == NULL) luaL_error(L, "lull has no module '%s'", name);
  if (luaL_loadbufferx(L, (const char *)chunk->code, chunk->size, name, "b") != LUA_OK)
    lua_error(L);
  environment_push(L);
  lua_setupvalue(L, -2, 1);
}

void module_import(lua_State *L, const char *name) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, imported_key);
  if (lua_getfield(L, -1, name) == LUA_TNIL) {
    lua_pop(L, 1);
    push_loader(L, name);
    lua_pushcfunction(L, import);
    lua_call(L, 1, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, name);
  }
  lua_remove(L, -2);
}

/* Its upvalue is the module's name, without "lull.". */
static int load_public(lua_State *L) {
  module_import(L, lua_tostring(L, lua_upvalueindex(1)));
  return 1;
}

static void preload_public_modules(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_lull);
  lua_setfield(L, -2, "lull");
  for (size_t index = 0; index < COUNT_OF(public_modules); index++) {
    lua_pushfstring(L, "lull.%s", public_modules[index]);
    lua_pushstring(L, public_modules[index]);
    lua_pushcclosure(L, load_public, 1);
    lua_rawset(L, -3);
  }
  lua_pop(L, 1);
}

static void add_lua_part(lua_State *L, const char *name) {
  module_import(L, name);
  for (lua_pushnil(L); lua_next(L, -2);) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, -5);
  }
  lua_pop(L, 1);
}

int luaopen_lull(lua_State *L) {
  luaL_checkversion(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, imported_key);
  if (lua_getfield(L, -1, "lull") != LUA_TNIL) return 1;
  const Loop *loop = loop_create(L);
  lua_createtable(L, 0, 48);
  lua_pushvalue(L, -1);
  lua_setfield(L, -4, "lull");
  lua_pushliteral(L, LULL_VERSION);
  lua_setfield(L, -2, "version");
  for (size_t index = 0; index < COUNT_OF(native_parts); index++) native_parts[index](L);
  register_inspection(L, workers_push_stats);
  preload_public_modules(L);
  overrides_install(L);
  if (!loop_is_worker(loop)) blocking_calls_install(L);
  environment_capture(L);
  for (size_t index = 0; index < COUNT_OF(lua_parts); index++) add_lua_part(L, lua_parts[index]);
  return 1;
}

/* `require "lull.net"` finds these in the library of "lull" when that is not yet loaded. */
#define PUBLIC_MODULE(name)                                                                        \
  LULL_API int luaopen_lull_##name(lua_State *L) {                                                 \
    luaL_requiref(L, "lull", luaopen_lull, false);                                                 \
    module_import(L, #name);                                                                       \
    return 1;                                                                                      \
  }

PUBLIC_MODULE(net)
PUBLIC_MODULE(fs)
PUBLIC_MODULE(process)
PUBLIC_MODULE(signal)
PUBLIC_MODULE(http)
PUBLIC_MODULE(sim)
PUBLIC_MODULE(sqlite)
PUBLIC_MODULE(json)
PUBLIC_MODULE(websocket)
PUBLIC_MODULE(redis)
PUBLIC_MODULE(busted)
PUBLIC_MODULE(luasocket)
PUBLIC_MODULE(cosocket)

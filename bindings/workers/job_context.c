/* Every job carries these, so they go as plain bytes, without the codec: a Header, the two paths,
 * and the names, each of which ends in a NUL. */
#include "bindings/workers/job_context.h"

#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

#include "runtime/base/traceback.h"

enum { PATH_COUNT = 2, USUAL_SIZE = 1000 };

static const char *const path_keys[PATH_COUNT] = {"path", "cpath"};

typedef struct Header {
  Nanoseconds clock_origin;
  size_t path_sizes[PATH_COUNT];
  size_t names_size;
} Header;

static void push_package(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  lua_getfield(L, -1, LUA_LOADLIBNAME);
  lua_remove(L, -2);
}

void job_context_prepare(lua_State *L) {
  push_package(L);
  int package = lua_gettop(L);
  for (int path = 0; path < PATH_COUNT; path++) {
    if (lua_istable(L, package) && lua_getfield(L, package, path_keys[path]) == LUA_TSTRING)
      continue;
    lua_settop(L, package + path);
    lua_pushliteral(L, "");
  }
  lua_remove(L, package);
}

static bool write_global_names(lua_State *L, Bytes *message) {
  lua_pushglobaltable(L);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING) continue;
    size_t size = 0;
    const char *name = lua_tolstring(L, -2, &size);
    if (!bytes_append(message, name, size + 1)) return false;
  }
  return true;
}

bool job_context_write(lua_State *L, Loop *loop, Bytes *message) {
  int first_path = lua_gettop(L) - PATH_COUNT + 1;
  const Clock *clock = loop_clock(loop);
  Header header = {.clock_origin =
                       clock->is_virtual ? clock_real() - clock->virtual_now : clock->origin};
  size_t header_at = message->size;
  bool fits = bytes_reserve(message, USUAL_SIZE) && bytes_append(message, &header, sizeof header);
  for (int path = 0; fits && path < PATH_COUNT; path++) {
    const char *text = lua_tolstring(L, first_path + path, &header.path_sizes[path]);
    fits = bytes_append(message, text, header.path_sizes[path]);
  }
  size_t names_at = message->size;
  fits = fits && write_global_names(L, message);
  header.names_size = message->size - names_at;
  if (fits) memcpy(message->data + header_at, &header, sizeof header);
  lua_settop(L, first_path - 1);
  return fits;
}

/* Sets a field of the table on top, unless it has that text already. */
static void set_path(lua_State *L, const char *key, const char *text, size_t size) {
  bool is_same = lua_getfield(L, -1, key) == LUA_TSTRING && lua_rawlen(L, -1) == size &&
                 memcmp(lua_tostring(L, -1), text, size) == 0;
  lua_pop(L, 1);
  if (is_same) return;
  lua_pushlstring(L, text, size);
  lua_setfield(L, -2, key);
}

const char *job_context_adopt(lua_State *L, const char *bytes, Loop *loop, Bytes *global_names) {
  Header header;
  memcpy(&header, bytes, sizeof header);
  bytes += sizeof header;
  loop_clock(loop)->origin = header.clock_origin;
  push_package(L);
  for (int path = 0; path < PATH_COUNT; bytes += header.path_sizes[path++])
    if (lua_istable(L, -1)) set_path(L, path_keys[path], bytes, header.path_sizes[path]);
  lua_pop(L, 1);
  bytes_reuse(global_names);
  if (!bytes_append(global_names, bytes, header.names_size)) raise_out_of_memory(L);
  return bytes + header.names_size;
}

bool job_context_has_global(const Bytes *global_names, const char *name, size_t size) {
  for (size_t at = 0; at < global_names->size;) {
    size_t length = strlen(global_names->data + at);
    if (length == size && memcmp(global_names->data + at, name, size) == 0) return true;
    at += length + 1;
  }
  return false;
}

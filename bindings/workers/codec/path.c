/* The way to a value that cannot be copied, in words: "upvalue 'log', upvalue 'files[2].out'". */
#include <ctype.h>
#include <lauxlib.h>
#include <string.h>

#include "bindings/workers/codec/format.h"

/* Of a longer way, this many steps are shown at each end. */
#define SHOWN_STEPS 8

typedef struct Path {
  lua_State *L;
  int text;       /* the stack slot of what has been written */
  bool is_quoted; /* that ends inside quotes, where keys can follow */
} Path;

/* Pops a piece of text, and adds it. */
static void add(const Path *path) {
  lua_pushvalue(path->L, path->text);
  lua_insert(path->L, -2);
  lua_concat(path->L, 2);
  lua_replace(path->L, path->text);
}

static void begin_part(Path *path, const char *words, bool is_quoted) {
  const char *joint = lua_rawlen(path->L, path->text) == 0 ? " at " : ", ";
  lua_pushfstring(path->L, "%s%s%s%s", path->is_quoted ? "'" : "", joint, words,
                  is_quoted ? " '" : "");
  add(path);
  path->is_quoted = is_quoted;
}

static bool is_identifier(lua_State *L, int index) {
  size_t size = 0;
  const char *text = lua_tolstring(L, index, &size);
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_') length++;
  return length > 0 && length == size && !isdigit((unsigned char)text[0]);
}

static void add_key(Path *path, int key) {
  lua_State *L = path->L;
  const char *dot = path->is_quoted ? "." : "";
  if (!path->is_quoted) begin_part(path, "field", true);
  int type = lua_type(L, key);
  if (type == LUA_TSTRING && is_identifier(L, key))
    lua_pushfstring(L, "%s%s", dot, lua_tostring(L, key));
  else if (type == LUA_TSTRING)
    lua_pushfstring(L, "[\"%s\"]", lua_tostring(L, key));
  else if (type == LUA_TNUMBER || type == LUA_TBOOLEAN)
    lua_pushfstring(L, "[%s]", luaL_tolstring(L, key, NULL));
  else
    lua_pushfstring(L, "[a %s]", lua_typename(L, type));
  add(path);
}

static void add_table_step(Path *path, int table, int value) {
  lua_State *L = path->L;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    if (lua_rawequal(L, -2, value)) {
      begin_part(path, "a key", false);
      return;
    }
    if (lua_rawequal(L, -1, value)) {
      add_key(path, lua_absindex(L, -2));
      return;
    }
  }
  begin_part(path, "its metatable", false);
}

static void add_function_step(Path *path, int function, int value) {
  lua_State *L = path->L;
  const char *name = NULL;
  for (int index = 1; (name = lua_getupvalue(L, function, index)) != NULL; index++) {
    if (lua_rawequal(L, -1, value)) break;
    lua_pop(L, 1);
  }
  begin_part(path, "upvalue", true);
  lua_pushstring(L, name != NULL ? name : "?");
  add(path);
}

void codec_push_path(lua_State *L, int path, lua_Integer count) {
  lua_pushliteral(L, "");
  Path way = {.L = L, .text = lua_gettop(L)};
  for (lua_Integer step = 1; step < count; step++) {
    if (step == SHOWN_STEPS + 1 && step < count - SHOWN_STEPS) {
      begin_part(&way, "...", false);
      step = count - SHOWN_STEPS;
    }
    int type = lua_rawgeti(L, path, step);
    lua_rawgeti(L, path, step + 1);
    (type == LUA_TTABLE ? add_table_step : add_function_step)(&way, way.text + 1, way.text + 2);
    lua_settop(L, way.text);
  }
  lua_pushstring(L, way.is_quoted ? "'" : "");
  add(&way);
}

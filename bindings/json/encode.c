/* Walks Lua values, and writes them as JSON. Tables are read raw, so no script runs meanwhile. */
#include "bindings/json/encode.h"

#include <math.h>
#include <stdlib.h>

#include "bindings/core/arguments.h"
#include "bindings/json/array.h"
#include "bindings/json/path.h"
#include "bindings/json/write.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/loop.h"

enum { VALUE = 1, OPTIONS, WORKSPACE };

/* A level of nesting holds a key and its value, and under `sort` two lists of its keys. The rest
 * is for building an error. */
#define SLOTS_PER_LEVEL 12

#define MOST_INDENT 16

/* A string is escaped in pieces, so that the room for the worst case stays small. */
#define STRING_PIECE 4096

typedef struct Encoder {
  lua_State *L;
  const Simdjson *library;
  Bytes *text;
  char indent[MOST_INDENT];
  size_t indent_size;
  bool sorts;
} Encoder;

/* Raises for the value that `level` is at. The text that says what is wrong is on top. */
_Noreturn static void refuse_as_pushed(Encoder *encoder, const JsonLevel *level) {
  lua_State *L = encoder->L;
  workspace_give_back(L, WORKSPACE);
  const char *what = lua_tostring(L, -1);
  argument_error(L, VALUE, "cannot encode %s%s", what, json_push_path(L, level));
}

_Noreturn static void refuse(Encoder *encoder, const JsonLevel *level, const char *what) {
  lua_pushstring(encoder->L, what);
  refuse_as_pushed(encoder, level);
}

/* Output. */

/* Makes room for `size` more bytes, and returns where they go. `commit` takes their end. */
static inline char *reserve(Encoder *encoder, size_t size) {
  Bytes *text = encoder->text;
  if (size > text->capacity - text->size && !bytes_reserve(text, size)) {
    workspace_give_back(encoder->L, WORKSPACE);
    raise_out_of_memory(encoder->L);
  }
  return text->data + text->size;
}

static inline void commit(Encoder *encoder, const char *end) {
  encoder->text->size = (size_t)(end - encoder->text->data);
}

static inline void put(Encoder *encoder, const char *word) {
  commit(encoder, mempcpy(reserve(encoder, strlen(word)), word, strlen(word)));
}

static inline void break_line(Encoder *encoder, int depth) {
  if (encoder->indent_size == 0) return;
  char *out = reserve(encoder, 1 + (size_t)depth * encoder->indent_size);
  for (*out++ = '\n'; depth > 0; depth--) out = mempcpy(out, encoder->indent, encoder->indent_size);
  commit(encoder, out);
}

/* Each member is followed by a comma. The last one's is taken back here. */
static inline void close_table(Encoder *encoder, const JsonLevel *level, const char *closer) {
  encoder->text->size--;
  break_line(encoder, level->depth - 1);
  put(encoder, closer);
}

/* Returns false if the string at `index` is not UTF-8. */
static bool put_string(Encoder *encoder, int index) {
  size_t size = 0;
  const char *text = lua_tolstring(encoder->L, index, &size), *end = text + size;
  put(encoder, "\"");
  while (text < end) {
    size_t piece = end - text < STRING_PIECE ? (size_t)(end - text) : STRING_PIECE;
    char *out = reserve(encoder, piece * JSON_BYTE_ROOM);
    if ((out = json_write_characters(out, &text, text + piece, end)) == NULL) return false;
    commit(encoder, out);
  }
  put(encoder, "\"");
  return true;
}

static void put_number(Encoder *encoder, const JsonLevel *level) {
  char *out = reserve(encoder, JSON_NUMBER_ROOM);
  if (lua_isinteger(encoder->L, -1)) {
    commit(encoder, json_write_integer(out, lua_tointeger(encoder->L, -1)));
    return;
  }
  lua_Number value = lua_tonumber(encoder->L, -1);
  if (!isfinite(value)) refuse(encoder, level, isnan(value) ? "NaN" : "infinity");
  commit(encoder, json_write_float(out, value, encoder->library));
}

/* Tables. Each of these functions finds the table's first key and value on top of the stack. */

static void put_value(Encoder *encoder, const JsonLevel *level);

/* Raises for the key under the top of the stack, which its table may not have. */
_Noreturn static void refuse_key(Encoder *encoder, const JsonLevel *level) {
  lua_State *L = encoder->L;
  int type = lua_type(L, -2);
  if (type == LUA_TSTRING || (lua_isinteger(L, -2) && lua_tointeger(L, -2) > 0))
    lua_pushliteral(L, "a table that is both an array and an object");
  else if (type == LUA_TNUMBER)
    lua_pushfstring(L, "a table with the key %s", luaL_tolstring(L, -2, NULL));
  else
    lua_pushfstring(L, "a table with a %s as a key", lua_typename(L, type));
  refuse_as_pushed(encoder, level->outer);
}

static inline void put_item(Encoder *encoder, JsonLevel *level) {
  level->index++;
  break_line(encoder, level->depth);
  put_value(encoder, level);
  put(encoder, ",");
}

/* For the items that lua_next does not give in order, as in a table that was filled backwards. */
static void put_unordered_items(Encoder *encoder, JsonLevel *level) {
  lua_State *L = encoder->L;
  lua_Integer count = level->index;
  do {
    if (!lua_isinteger(L, -2) || lua_tointeger(L, -2) < 1) refuse_key(encoder, level);
    count++;
    lua_pop(L, 1);
  } while (lua_next(L, level->table));
  while (level->index < count) {
    if (lua_rawgeti(L, level->table, level->index + 1) == LUA_TNIL) {
      lua_pushfstring(L, "a sparse array (item %I is nil)", level->index + 1);
      refuse_as_pushed(encoder, level->outer);
    }
    put_item(encoder, level);
  }
}

static void put_array(Encoder *encoder, JsonLevel *level) {
  lua_State *L = encoder->L;
  put(encoder, "[");
  do {
    if (!lua_isinteger(L, -2) || lua_tointeger(L, -2) != level->index + 1) {
      put_unordered_items(encoder, level);
      break;
    }
    put_item(encoder, level);
  } while (lua_next(L, level->table));
  close_table(encoder, level, "]");
}

/* Writes the key and the value on top, and pops the value. */
static inline void put_member(Encoder *encoder, const JsonLevel *level) {
  break_line(encoder, level->depth);
  if (!put_string(encoder, -2)) refuse(encoder, level->outer, "a key that is not UTF-8");
  put(encoder, ":");
  if (encoder->indent_size > 0) put(encoder, " ");
  put_value(encoder, level);
  put(encoder, ",");
}

static void put_members(Encoder *encoder, JsonLevel *level) {
  level->key = level->table + 1;
  do {
    if (lua_type(encoder->L, -2) != LUA_TSTRING) refuse_key(encoder, level);
    put_member(encoder, level);
  } while (lua_next(encoder->L, level->table));
}

typedef struct Key {
  const char *text;
  size_t size;
  lua_Integer place; /* in the list that keeps the string alive */
} Key;

static int compare_keys(const void *left, const void *right) {
  const Key *a = left, *b = right;
  int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
  return order != 0 ? order : (a->size > b->size) - (a->size < b->size);
}

/* Replaces the first key and value with a list of all the keys, and returns their count. */
static size_t list_keys(Encoder *encoder, const JsonLevel *level) {
  lua_State *L = encoder->L;
  lua_Integer count = 0;
  lua_newtable(L);
  lua_insert(L, -3);
  do {
    if (lua_type(L, -2) != LUA_TSTRING) refuse_key(encoder, level);
    lua_copy(L, -2, -1);
    lua_rawseti(L, -3, ++count);
  } while (lua_next(L, level->table));
  return (size_t)count;
}

static void put_sorted_members(Encoder *encoder, JsonLevel *level) {
  lua_State *L = encoder->L;
  size_t count = list_keys(encoder, level);
  int list = lua_gettop(L);
  Key *keys = lua_newuserdatauv(L, count * sizeof *keys, 0);
  for (Key *key = keys; key < keys + count; key++, lua_pop(L, 1)) {
    lua_rawgeti(L, list, key->place = key - keys + 1);
    key->text = lua_tolstring(L, -1, &key->size);
  }
  qsort(keys, count, sizeof *keys, compare_keys);
  level->key = lua_gettop(L) + 1;
  for (const Key *key = keys; key < keys + count; key++, lua_pop(L, 1)) {
    lua_rawgeti(L, list, key->place);
    lua_pushvalue(L, -1);
    lua_rawget(L, level->table);
    put_member(encoder, level);
  }
}

static void put_object(Encoder *encoder, JsonLevel *level) {
  if (json_is_marked_array(encoder->L, level->table)) refuse_key(encoder, level);
  put(encoder, "{");
  (encoder->sorts ? put_sorted_members : put_members)(encoder, level);
  close_table(encoder, level, "}");
}

static void put_table(Encoder *encoder, const JsonLevel *outer) {
  lua_State *L = encoder->L;
  JsonLevel level = {.outer = outer, .identity = lua_topointer(L, -1), .table = lua_gettop(L)};
  level.depth = outer != NULL ? outer->depth + 1 : 1;
  if (level.depth > JSON_DEPTH_LIMIT) refuse(encoder, outer, JSON_TOO_DEEP);
  for (const JsonLevel *other = outer; other != NULL; other = other->outer)
    if (other->identity == level.identity) refuse(encoder, outer, "a cycle");
  luaL_checkstack(L, SLOTS_PER_LEVEL, NULL);
  lua_pushnil(L);
  if (!lua_next(L, level.table))
    put(encoder, json_is_marked_array(L, level.table) ? "[]" : "{}");
  else if (lua_type(L, -2) == LUA_TSTRING)
    put_object(encoder, &level);
  else
    put_array(encoder, &level);
  lua_settop(L, level.table);
}

_Noreturn static void refuse_type(Encoder *encoder, const JsonLevel *level) {
  lua_State *L = encoder->L;
  const char *type = luaL_typename(L, -1);
  if (luaL_getmetafield(L, -1, "__name") == LUA_TSTRING) type = lua_tostring(L, -1);
  lua_pushfstring(L, "a %s", type);
  refuse_as_pushed(encoder, level);
}

/* Writes the value on top, and pops it. */
static void put_value(Encoder *encoder, const JsonLevel *level) {
  lua_State *L = encoder->L;
  int type = lua_type(L, -1);
  if (type == LUA_TSTRING) {
    if (!put_string(encoder, -1)) refuse(encoder, level, "text that is not UTF-8");
  } else if (type == LUA_TNUMBER) {
    put_number(encoder, level);
  } else if (type == LUA_TTABLE) {
    put_table(encoder, level);
  } else if (type == LUA_TBOOLEAN) {
    put(encoder, lua_toboolean(L, -1) ? "true" : "false");
  } else if (type == LUA_TNIL || (type == LUA_TLIGHTUSERDATA && lua_touserdata(L, -1) == NULL)) {
    put(encoder, "null");
  } else {
    refuse_type(encoder, level);
  }
  lua_pop(L, 1);
}

/* Options. */

static void read_indent(lua_State *L, Encoder *encoder) {
  lua_pushliteral(L, "indent");
  const char *text = lua_rawget(L, OPTIONS) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  size_t size =
      text != NULL ? lua_rawlen(L, -1) : (size_t)option_integer(L, OPTIONS, "indent", 0, 0);
  if (size > MOST_INDENT || (text != NULL && strspn(text, " \t") != size))
    argument_error(L, OPTIONS, "option 'indent': at most %d spaces or tabs expected", MOST_INDENT);
  memset(encoder->indent, ' ', size);
  if (text != NULL) memcpy(encoder->indent, text, size);
  encoder->indent_size = size;
}

int json_encode(lua_State *L) {
  static const char *const options[] = {"indent", "sort", NULL};
  Encoder encoder = {.L = L};
  if (lua_isnone(L, VALUE)) argument_error(L, VALUE, "value expected");
  if (!lua_isnoneornil(L, OPTIONS)) {
    argument_options(L, OPTIONS, options);
    encoder.sorts = option_boolean(L, OPTIONS, "sort", false);
    read_indent(L, &encoder);
  }
  encoder.sorts |= loop_is_simulated(loop_of(L)); /* a table's order differs between processes */
  lua_settop(L, OPTIONS);
  Workspace *workspace = workspace_take(L);
  encoder.library = workspace->library;
  encoder.text = &workspace->text;
  lua_pushvalue(L, VALUE);
  put_value(&encoder, NULL);
  lua_pushlstring(L, encoder.text->data, encoder.text->size);
  workspace_give_back(L, WORKSPACE);
  return 1;
}

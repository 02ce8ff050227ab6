/* Builds Lua values from simdjson's tape, which tells the size of each table before it is made. */
#include "bindings/json/decode.h"

#include "bindings/core/arguments.h"
#include "bindings/json/array.h"
#include "bindings/json/review.h"
#include "bindings/json/workspace.h"
#include "runtime/base/traceback.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { TEXT = 1, WORKSPACE };

/* A level of nesting holds its table and a key, and the innermost one a value too. */
#define SLOTS_PER_LEVEL 3

static void push_string(lua_State *L, const Tape *tape, uint64_t word) {
  const char *entry = tape->strings + tape_offset(word);
  uint32_t size = 0;
  memcpy(&size, entry, sizeof size);
  lua_pushlstring(L, entry + sizeof size, size);
}

static void push_float(lua_State *L, uint64_t bits) {
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  lua_pushnumber(L, value);
}

/* These return false if the value is nested too deeply. */

static bool push_table(lua_State *L, Tape *tape, uint64_t word, int depth);

static inline bool push_value(lua_State *L, Tape *tape, int depth) {
  uint64_t word = *tape->next++;
  switch (tape_type(word)) {
  case TAPE_STRING: push_string(L, tape, word); break;
  case TAPE_INTEGER: lua_pushinteger(L, (lua_Integer)*tape->next++); break;
  case TAPE_UNSIGNED: lua_pushnumber(L, (lua_Number)*tape->next++); break;
  case TAPE_FLOAT: push_float(L, *tape->next++); break;
  case TAPE_TRUE: lua_pushboolean(L, true); break;
  case TAPE_FALSE: lua_pushboolean(L, false); break;
  case TAPE_NULL: lua_pushlightuserdata(L, NULL); break;
  default: return push_table(L, tape, word, depth + 1);
  }
  return true;
}

static bool push_table(lua_State *L, Tape *tape, uint64_t word, int depth) {
  if (depth > JSON_DEPTH_LIMIT) return false;
  if (depth * SLOTS_PER_LEVEL > LUA_MINSTACK - WORKSPACE) luaL_checkstack(L, SLOTS_PER_LEVEL, NULL);
  if (tape_type(word) == TAPE_OBJECT) {
    lua_createtable(L, 0, tape_count(word));
    while (tape_type(*tape->next) != TAPE_OBJECT_END) {
      push_string(L, tape, *tape->next++);
      if (!push_value(L, tape, depth)) return false;
      lua_rawset(L, -3);
    }
  } else {
    lua_createtable(L, tape_count(word), 0);
    for (lua_Integer index = 1; tape_type(*tape->next) != TAPE_ARRAY_END; index++) {
      if (!push_value(L, tape, depth)) return false;
      lua_rawseti(L, -2, index);
    }
    lua_pushvalue(L, JSON_ARRAY_METATABLE);
    lua_setmetatable(L, -2);
  }
  tape->next++;
  return true;
}

_Noreturn static void run_out_of_memory(lua_State *L) {
  workspace_give_back(L, WORKSPACE);
  raise_out_of_memory(L);
}

/* Pushes the value of the text, or returns false if it is refused. */
static bool push_parsed(lua_State *L, Workspace *workspace, const char *text, size_t size) {
  Tape tape;
  ParseResult result = workspace_parse(workspace, text, size, &tape);
  if (result == PARSE_NO_MEMORY) run_out_of_memory(L);
  if (result == PARSE_OK && push_value(L, &tape, 0)) return true;
  lua_settop(L, WORKSPACE);
  return false;
}

/* Pushes `nil, message, code`, where the message was on top. */
static int refuse(lua_State *L, const char *code) {
  lua_pushnil(L);
  lua_insert(L, -2);
  lua_pushstring(L, code);
  return 3;
}

static int decode_refused(lua_State *L, Workspace *workspace, const char *text, size_t size) {
  JsonFault fault;
  Bytes *widened = &workspace->text;
  if (!json_review(text, size, &fault, widened)) run_out_of_memory(L);
  bool is_valid = fault.cause[0] == '\0';
  if (is_valid && push_parsed(L, workspace, widened->data, widened->size)) return 1;
  lua_pushfstring(L, "invalid JSON at line %I, column %I: %s", (lua_Integer)fault.line,
                  (lua_Integer)fault.column, is_valid ? "simdjson refuses the text" : fault.cause);
  return refuse(L, "EINVAL");
}

int json_decode(lua_State *L) {
  if (lua_type(L, TEXT) != LUA_TSTRING) argument_type_error(L, TEXT, "string");
  size_t size = 0;
  const char *text = lua_tolstring(L, TEXT, &size);
  if (size > JSON_SIZE_LIMIT) {
    lua_pushfstring(L, "JSON is longer than the limit of %I bytes", (lua_Integer)JSON_SIZE_LIMIT);
    return refuse(L, "EINVAL");
  }
  if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
    text += strlen(BYTE_ORDER_MARK);
    size -= strlen(BYTE_ORDER_MARK);
  }
  lua_settop(L, TEXT);
  Workspace *workspace = workspace_take(L);
  int results =
      push_parsed(L, workspace, text, size) ? 1 : decode_refused(L, workspace, text, size);
  workspace_give_back(L, WORKSPACE);
  return results;
}

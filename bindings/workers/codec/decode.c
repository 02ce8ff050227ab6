#include <lauxlib.h>
#include <limits.h>
#include <string.h>

#include "bindings/workers/codec/codec.h"
#include "bindings/workers/codec/format.h"
#include "runtime/base/error_object.h"

#define WORKING_SLOTS 20
#define LARGE_MESSAGE 65536

/* A list on the stack, which is nil until it has a member. */
typedef struct Known {
  int index;
  lua_Integer count;
} Known;

typedef struct Decoder {
  lua_State *L;
  CodecInput *input;
  Known objects, constants;
  size_t field_budget; /* each field takes a byte at least, which bounds what tables may reserve */
} Decoder;

static void expect(const Decoder *decoder, bool is_sound) {
  if (!is_sound) luaL_error(decoder->L, "a message to or from a worker is damaged");
}

static size_t bytes_left(const Decoder *decoder) {
  return (size_t)(decoder->input->end - decoder->input->next);
}

static const char *take(Decoder *decoder, size_t size) {
  expect(decoder, size <= bytes_left(decoder));
  decoder->input->next += size;
  return decoder->input->next - size;
}

static unsigned char take_byte(Decoder *decoder) { return (unsigned char)*take(decoder, 1); }

static size_t take_count(Decoder *decoder) {
  size_t count = 0;
  for (unsigned shift = 0;; shift += 7) {
    expect(decoder, shift < sizeof count * CHAR_BIT);
    unsigned char byte = take_byte(decoder);
    count |= (size_t)(byte & 0x7f) << shift;
    if (byte <= 0x7f) return count;
  }
}

static void push_text(Decoder *decoder) {
  size_t size = take_count(decoder);
  lua_pushlstring(decoder->L, take(decoder, size), size);
}

static void remember(Decoder *decoder, Known *known) {
  lua_State *L = decoder->L;
  if (known->count == 0) {
    lua_createtable(L, 1, 0);
    lua_replace(L, known->index);
  }
  lua_pushvalue(L, -1);
  lua_rawseti(L, known->index, ++known->count);
}

static void push_known(Decoder *decoder, const Known *known) {
  size_t number = take_count(decoder);
  expect(decoder, number >= 1 && number <= (size_t)known->count);
  lua_rawgeti(decoder->L, known->index, (lua_Integer)number);
}

static void push_string(Decoder *decoder, unsigned char tag) {
  if (tag == TAG_CONSTANT) {
    push_known(decoder, &decoder->constants);
    return;
  }
  expect(decoder, tag == TAG_STRING || tag == TAG_LONG_STRING);
  push_text(decoder);
  if (tag == TAG_LONG_STRING) remember(decoder, &decoder->constants);
}

static void push_named(Decoder *decoder) {
  push_text(decoder);
  codec_resolve_name(decoder->L, "function");
  remember(decoder, &decoder->constants);
}

static int resolve_class(lua_State *L) {
  codec_resolve_name(L, "class");
  if (!lua_istable(L, -1)) luaL_error(L, "a class that crosses by name is no table on this side");
  return 1;
}

/* A copy has no classes in it, so this recurs only once. */
static void push_class(Decoder *decoder) {
  lua_State *L = decoder->L;
  expect(decoder, !decoder->input->is_class_copy);
  lua_pushcfunction(L, resolve_class);
  push_text(decoder);
  size_t size = take_count(decoder);
  const char *bytes = take(decoder, size);
  if (lua_pcall(L, 1, 1, 0) != LUA_OK) {
    if (size == 0) lua_error(L);
    lua_pop(L, 1);
    CodecInput copy = {bytes, bytes + size, decoder->input->mode, true};
    expect(decoder, codec_decode(L, &copy) == 1);
  }
  remember(decoder, &decoder->constants);
}

static void push_pointer(Decoder *decoder) {
  void *pointer = NULL;
  memcpy((void *)&pointer, take(decoder, sizeof pointer), sizeof pointer);
  lua_pushlightuserdata(decoder->L, pointer);
}

static void push_table(Decoder *decoder) {
  TableSizes sizes;
  memcpy(&sizes, take(decoder, sizeof sizes), sizeof sizes);
  uint64_t fields = (uint64_t)sizes.items + sizes.pairs;
  expect(decoder, fields <= decoder->field_budget && fields <= INT_MAX);
  decoder->field_budget -= fields;
  lua_createtable(decoder->L, (int)sizes.items, (int)sizes.pairs);
  remember(decoder, &decoder->objects);
}

static void push_function(Decoder *decoder) {
  lua_State *L = decoder->L;
  push_string(decoder, take_byte(decoder));
  expect(decoder, lua_type(L, -1) == LUA_TSTRING);
  size_t size = 0;
  const char *chunk = lua_tolstring(L, -1, &size);
  if (luaL_loadbufferx(L, chunk, size, "=?", decoder->input->mode) != LUA_OK) lua_error(L);
  lua_remove(L, -2);
  remember(decoder, &decoder->objects);
}

static void push_integer(Decoder *decoder) {
  lua_Integer integer = 0;
  memcpy(&integer, take(decoder, sizeof integer), sizeof integer);
  lua_pushinteger(decoder->L, integer);
}

static void push_float(Decoder *decoder) {
  lua_Number number = 0;
  memcpy(&number, take(decoder, sizeof number), sizeof number);
  lua_pushnumber(decoder->L, number);
}

static void push_value(Decoder *decoder, unsigned char tag) {
  switch (tag) {
  case TAG_NIL: lua_pushnil(decoder->L); break;
  case TAG_FALSE:
  case TAG_TRUE: lua_pushboolean(decoder->L, tag == TAG_TRUE); break;
  case TAG_INTEGER: push_integer(decoder); break;
  case TAG_FLOAT: push_float(decoder); break;
  case TAG_NAMED: push_named(decoder); break;
  case TAG_CLASS: push_class(decoder); break;
  case TAG_POINTER: push_pointer(decoder); break;
  case TAG_GLOBALS: lua_pushglobaltable(decoder->L); break;
  case TAG_TABLE: push_table(decoder); break;
  case TAG_FUNCTION: push_function(decoder); break;
  case TAG_OBJECT: push_known(decoder, &decoder->objects); break;
  default: push_string(decoder, tag);
  }
}

static void fill_metatable(Decoder *decoder) {
  lua_State *L = decoder->L;
  unsigned char tag = take_byte(decoder);
  if (tag == TAG_ERROR_OBJECT) {
    error_object_adopt(L);
  } else if (tag != TAG_NIL) {
    push_value(decoder, tag);
    expect(decoder, lua_istable(L, -1));
    lua_setmetatable(L, -2);
  }
}

static void fill_table(Decoder *decoder) {
  unsigned char tag = 0;
  for (lua_Integer index = 1; (tag = take_byte(decoder)) != TAG_END; index++) {
    push_value(decoder, tag);
    lua_rawseti(decoder->L, -2, index);
  }
  while ((tag = take_byte(decoder)) != TAG_END) {
    push_value(decoder, tag);
    push_value(decoder, take_byte(decoder));
    lua_rawset(decoder->L, -3);
  }
  fill_metatable(decoder);
}

static void join_upvalue(Decoder *decoder, int index) {
  lua_State *L = decoder->L;
  push_known(decoder, &decoder->objects);
  size_t shared = take_count(decoder);
  expect(decoder, lua_isfunction(L, -1) && shared >= 1 && shared <= UCHAR_MAX &&
                      lua_upvalueid(L, -1, (int)shared) != NULL);
  lua_upvaluejoin(L, -2, index, -1, (int)shared);
  lua_pop(L, 1);
}

static void fill_function(Decoder *decoder) {
  for (int index = 1; lua_upvalueid(decoder->L, -1, index) != NULL; index++) {
    unsigned char tag = take_byte(decoder);
    if (tag == TAG_JOINED) {
      join_upvalue(decoder, index);
    } else {
      push_value(decoder, tag);
      lua_setupvalue(decoder->L, -2, index);
    }
  }
}

static int decode(lua_State *L, CodecInput *input) {
  int base = lua_gettop(L);
  Decoder decoder = {
      .L = L, .input = input, .objects.index = base + 1, .constants.index = base + 2};
  decoder.field_budget = bytes_left(&decoder);
  size_t count = take_count(&decoder);
  expect(&decoder, count <= bytes_left(&decoder) && count <= LUAI_MAXSTACK);
  luaL_checkstack(L, (int)count + WORKING_SLOTS, "too many values to copy");
  lua_settop(L, base + 2);
  for (size_t index = 0; index < count; index++) push_value(&decoder, take_byte(&decoder));
  for (lua_Integer number = 1; number <= decoder.objects.count; number++) {
    if (lua_rawgeti(L, decoder.objects.index, number) == LUA_TTABLE)
      fill_table(&decoder);
    else
      fill_function(&decoder);
    lua_pop(L, 1);
  }
  lua_rotate(L, base + 1, -2);
  lua_pop(L, 2);
  return (int)count;
}

static int decode_protected(lua_State *L) { return decode(L, lua_touserdata(L, 1)); }

/* All that is decoded is alive, so the collector would only go over it again and again. */
int codec_decode(lua_State *L, CodecInput *input) {
  if (input->end - input->next < LARGE_MESSAGE || lua_gc(L, LUA_GCISRUNNING) != 1)
    return decode(L, input);
  int base = lua_gettop(L);
  lua_pushcfunction(L, decode_protected);
  lua_pushlightuserdata(L, input);
  lua_gc(L, LUA_GCSTOP);
  int status = lua_pcall(L, 1, LUA_MULTRET, 0);
  lua_gc(L, LUA_GCRESTART);
  if (status != LUA_OK) return lua_error(L);
  luaL_checkstack(L, LUA_MINSTACK, "too many values to copy");
  return lua_gettop(L) - base;
}

#include <lauxlib.h>
#include <string.h>

#include "bindings/workers/codec/codec.h"
#include "bindings/workers/codec/format.h"
#include "bindings/workers/codec/objects.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"

/* Longer strings are written once, however often they occur. */
#define SHORT_STRING 40
#define WORKING_SLOTS 20

/* What a small job has, for which the encoder's tables need not grow. */
#define FEW_OBJECTS 4

typedef struct Encoder {
  lua_State *L;
  Bytes *message;
  int flags;
  Objects objects;
  Bytes class_copy;
  lua_Integer constant_count;
  uint32_t holder; /* the object whose contents are being written, or 0 */
  int count;       /* of values, which are at the bottom of the stack */
  /* Each of these two is nil until it is needed. */
  int seen; /* number to object, constant to its number, upvalue id to its place */
  int names;
  int refused;
} Encoder;

static void append(lua_State *L, Bytes *message, const void *data, size_t size) {
  if (!bytes_append(message, data, size)) raise_out_of_memory(L);
}

static void put_byte(Encoder *encoder, unsigned char byte) {
  append(encoder->L, encoder->message, &byte, 1);
}

static void put_count(Encoder *encoder, lua_Unsigned count) {
  for (; count > 0x7f; count >>= 7) put_byte(encoder, (unsigned char)(count | 0x80));
  put_byte(encoder, (unsigned char)count);
}

static void put_tagged(Encoder *encoder, CodecTag tag, const void *data, size_t size) {
  put_byte(encoder, tag);
  append(encoder->L, encoder->message, data, size);
}

/* Writes the string on top. */
static void put_text(Encoder *encoder, CodecTag tag) {
  size_t size = 0;
  const char *text = lua_tolstring(encoder->L, -1, &size);
  put_byte(encoder, tag);
  put_count(encoder, size);
  append(encoder->L, encoder->message, text, size);
}

/* Raises for the value on top, with the way to it. */
_Noreturn static void refuse(Encoder *encoder, const char *what) {
  lua_State *L = encoder->L;
  lua_Integer count = 1;
  for (uint32_t at = encoder->holder; at != 0; at = objects_at(&encoder->objects, at)->holder)
    count++;
  lua_createtable(L, (int)count, 0);
  lua_insert(L, -2);
  lua_Integer place = count;
  lua_rawseti(L, -2, place);
  for (uint32_t at = encoder->holder; at != 0; at = objects_at(&encoder->objects, at)->holder) {
    lua_rawgeti(L, encoder->seen, at);
    lua_rawseti(L, -2, --place);
  }
  lua_rawgeti(L, -1, 1);
  int position = 1;
  while (position < encoder->count && !lua_rawequal(L, position, -1)) position++;
  codec_push_path(L, lua_absindex(L, -2), count);
  lua_pushfstring(L, "cannot copy %s%s", what, lua_tostring(L, -1));
  encoder->refused = position;
  lua_error(L);
  __builtin_unreachable();
}

_Noreturn static void refuse_userdata(Encoder *encoder) {
  lua_State *L = encoder->L;
  int value = lua_gettop(L);
  const char *what = "a userdata";
  if (luaL_getmetafield(L, value, "__name") == LUA_TSTRING)
    what = lua_pushfstring(L, "a %s userdata", lua_tostring(L, -1));
  lua_pushvalue(L, value);
  refuse(encoder, what);
}

static void need_seen(Encoder *encoder) {
  if (!lua_isnil(encoder->L, encoder->seen)) return;
  lua_createtable(encoder->L, FEW_OBJECTS, FEW_OBJECTS);
  lua_replace(encoder->L, encoder->seen);
}

/* These two refer to the value on top, if it has been written before. */

static bool put_known_object(Encoder *encoder) {
  uint32_t number = objects_find(&encoder->objects, lua_topointer(encoder->L, -1));
  if (number == 0) return false;
  put_byte(encoder, TAG_OBJECT);
  put_count(encoder, number);
  return true;
}

/* Otherwise this one numbers it, and the caller has to write it. */
static bool put_known_constant(Encoder *encoder) {
  lua_State *L = encoder->L;
  need_seen(encoder);
  lua_pushvalue(L, -1);
  lua_Integer number = lua_rawget(L, encoder->seen) == LUA_TNIL ? 0 : lua_tointeger(L, -1);
  lua_pop(L, 1);
  if (number == 0) {
    lua_pushvalue(L, -1);
    lua_pushinteger(L, ++encoder->constant_count);
    lua_rawset(L, encoder->seen);
    return false;
  }
  put_byte(encoder, TAG_CONSTANT);
  put_count(encoder, (lua_Unsigned)number);
  return true;
}

static void put_string(Encoder *encoder) {
  if (lua_rawlen(encoder->L, -1) <= SHORT_STRING)
    put_text(encoder, TAG_STRING);
  else if (!put_known_constant(encoder))
    put_text(encoder, TAG_LONG_STRING);
}

/* The other side may be unable to load the module, or find no such class in it. So a copy of the
 * class on top follows its name, if one can be made. */
static void put_class_copy(Encoder *encoder) {
  lua_State *L = encoder->L;
  Bytes *copy = &encoder->class_copy;
  bytes_reuse(copy);
  lua_pushvalue(L, -1);
  if (codec_encode(L, 1, encoder->flags | CODEC_COPY_CLASSES, copy) != CODEC_OK) {
    lua_pop(L, 1);
    bytes_reuse(copy);
  }
  put_count(encoder, copy->size);
  if (copy->size > 0) append(L, encoder->message, copy->data, copy->size);
}

static bool is_known_constant(const Encoder *encoder, int index) {
  lua_State *L = encoder->L;
  if (lua_isnil(L, encoder->seen)) return false;
  lua_pushvalue(L, index);
  bool is_known = lua_rawget(L, encoder->seen) != LUA_TNIL;
  lua_pop(L, 1);
  return is_known;
}

/* For a module's table and, on top, its name. */
static bool is_class(const Encoder *encoder, bool is_metatable) {
  return (encoder->flags & CODEC_COPY_CLASSES) == 0 &&
         (is_known_constant(encoder, -2) || codec_is_class(encoder->L, is_metatable));
}

/* Writes the table or function on top, if it crosses by name. */
static bool put_name(Encoder *encoder, bool is_metatable) {
  lua_State *L = encoder->L;
  if (lua_isnil(L, encoder->names)) {
    codec_push_names(L);
    lua_replace(L, encoder->names);
  }
  if (!codec_push_name(L, encoder->names)) return false;
  int name = lua_gettop(L);
  bool is_field = lua_istable(L, -2) && codec_is_field(L);
  bool is_named = !is_field || is_class(encoder, is_metatable);
  lua_pushvalue(L, name - 1);
  if (is_named && !put_known_constant(encoder)) {
    lua_insert(L, name);
    put_text(encoder, is_field ? TAG_CLASS : TAG_NAMED);
    lua_pop(L, 1);
    if (is_field) put_class_copy(encoder);
  }
  lua_settop(L, name - 1);
  return is_named;
}

/* Numbers the table or function on top, whose contents come later. A function that is itself one
 * of the values adds no depth, so that an upvalue may nest as deep as an argument. */
static void add_object(Encoder *encoder) {
  lua_State *L = encoder->L;
  Object object = {lua_topointer(L, -1), encoder->message->size + 1, encoder->holder,
                   lua_istable(L, -1)};
  if (object.holder != 0) object.depth = objects_at(&encoder->objects, object.holder)->depth + 1;
  if (object.depth > CODEC_DEPTH_LIMIT) refuse(encoder, "nesting more than 1000 levels deep");
  if (!objects_add(&encoder->objects, object)) raise_out_of_memory(L);
  need_seen(encoder);
  lua_pushvalue(L, -1);
  lua_rawseti(L, encoder->seen, encoder->objects.count);
}

static void put_new_table(Encoder *encoder) {
  if (luaL_getmetafield(encoder->L, -1, "__gc") != LUA_TNIL) {
    lua_pop(encoder->L, 1);
    refuse(encoder, "a table with __gc");
  }
  add_object(encoder);
  put_tagged(encoder, TAG_TABLE, &(TableSizes){0}, sizeof(TableSizes));
}

/* The buffer starts only once lua_dump has taken the function from the top of the stack. */
typedef struct Dump {
  bool has_begun;
  luaL_Buffer buffer;
} Dump;

static int add_to_dump(lua_State *L, const void *data, size_t size, void *argument) {
  Dump *dump = argument;
  if (!dump->has_begun) luaL_buffinit(L, &dump->buffer);
  dump->has_begun = true;
  luaL_addlstring(&dump->buffer, data, size);
  return 0;
}

static void put_function(Encoder *encoder) {
  lua_State *L = encoder->L;
  if (lua_iscfunction(L, -1)) refuse(encoder, "a C function that is in no loaded module");
  add_object(encoder);
  Dump dump;
  dump.has_begun = false;
  lua_dump(L, add_to_dump, &dump, false);
  luaL_pushresult(&dump.buffer);
  put_byte(encoder, TAG_FUNCTION);
  put_string(encoder);
  lua_pop(L, 1);
}

static bool is_globals(lua_State *L) {
  lua_pushglobaltable(L);
  bool is_same = lua_rawequal(L, -1, -2);
  lua_pop(L, 1);
  return is_same;
}

static void put_table(Encoder *encoder, bool is_metatable) {
  if (is_globals(encoder->L))
    put_byte(encoder, TAG_GLOBALS);
  else if (!put_known_object(encoder) && !put_name(encoder, is_metatable))
    put_new_table(encoder);
}

/* NULL, which is what JSON libraries have for null, is the same in every process. */
static void put_pointer(Encoder *encoder) {
  void *pointer = lua_touserdata(encoder->L, -1);
  if (pointer != NULL && (encoder->flags & CODEC_SAME_PROCESS) == 0)
    refuse(encoder, "a light userdata");
  put_tagged(encoder, TAG_POINTER, (const void *)&pointer, sizeof pointer);
}

static void put_number(Encoder *encoder) {
  lua_State *L = encoder->L;
  if (lua_isinteger(L, -1))
    put_tagged(encoder, TAG_INTEGER, &(lua_Integer){lua_tointeger(L, -1)}, sizeof(lua_Integer));
  else
    put_tagged(encoder, TAG_FLOAT, &(lua_Number){lua_tonumber(L, -1)}, sizeof(lua_Number));
}

/* Writes the value on top, and pops it. */
static void put_value(Encoder *encoder) {
  lua_State *L = encoder->L;
  switch (lua_type(L, -1)) {
  case LUA_TNIL: put_byte(encoder, TAG_NIL); break;
  case LUA_TBOOLEAN: put_byte(encoder, lua_toboolean(L, -1) ? TAG_TRUE : TAG_FALSE); break;
  case LUA_TNUMBER: put_number(encoder); break;
  case LUA_TSTRING: put_string(encoder); break;
  case LUA_TLIGHTUSERDATA: put_pointer(encoder); break;
  case LUA_TTABLE: put_table(encoder, false); break;
  case LUA_TFUNCTION:
    if (!put_known_object(encoder) && !put_name(encoder, false)) put_function(encoder);
    break;
  case LUA_TTHREAD: refuse(encoder, "a coroutine");
  default: refuse_userdata(encoder);
  }
  lua_pop(L, 1);
}

/* Pushes nothing if the table on top has no metatable, or one that is marked to stay behind. */
static bool push_metatable_to_copy(lua_State *L) {
  if (luaL_getmetafield(L, -1, "__uncopied") == LUA_TNIL) return lua_getmetatable(L, -1);
  lua_pop(L, 1);
  return false;
}

static void put_metatable(Encoder *encoder) {
  if (error_object_is(encoder->L, -1)) {
    put_byte(encoder, TAG_ERROR_OBJECT);
  } else if (push_metatable_to_copy(encoder->L)) {
    put_table(encoder, true);
    lua_pop(encoder->L, 1);
  } else {
    put_byte(encoder, TAG_NIL);
  }
}

static void put_fields(Encoder *encoder) {
  lua_State *L = encoder->L;
  TableSizes sizes = {0};
  lua_pushnil(L);
  bool has_field = lua_next(L, -2);
  while (has_field && lua_isinteger(L, -2) && lua_tointeger(L, -2) == sizes.items + 1) {
    put_value(encoder);
    sizes.items++;
    has_field = lua_next(L, -2);
  }
  put_byte(encoder, TAG_END);
  for (; has_field; has_field = lua_next(L, -2)) {
    lua_pushvalue(L, -2);
    put_value(encoder);
    put_value(encoder);
    sizes.pairs++;
  }
  put_byte(encoder, TAG_END);
  put_metatable(encoder);
  size_t sizes_at = objects_at(&encoder->objects, encoder->holder)->sizes_at;
  memcpy(encoder->message->data + sizes_at, &sizes, sizeof sizes);
}

/* Refers to the upvalue `index` of the function under the top, if another function shares it. */
static bool put_joined(Encoder *encoder, int index) {
  lua_State *L = encoder->L;
  const void *id = lua_upvalueid(L, -2, index);
  lua_Integer place = lua_rawgetp(L, encoder->seen, id) == LUA_TNIL ? 0 : lua_tointeger(L, -1);
  lua_pop(L, 1);
  if (place == 0) {
    lua_pushinteger(L, (lua_Integer)encoder->holder * 256 + index);
    lua_rawsetp(L, encoder->seen, id);
    return false;
  }
  put_byte(encoder, TAG_JOINED);
  put_count(encoder, (lua_Unsigned)place / 256);
  put_count(encoder, (lua_Unsigned)place % 256);
  return true;
}

static void put_upvalues(Encoder *encoder) {
  lua_State *L = encoder->L;
  const char *name = NULL;
  for (int index = 1; (name = lua_getupvalue(L, -1, index)) != NULL; index++) {
    if (put_joined(encoder, index)) {
      lua_pop(L, 1);
    } else if (strcmp(name, "_ENV") == 0 && codec_is_globals_proxy(L)) {
      put_byte(encoder, TAG_GLOBALS);
      lua_pop(L, 1);
    } else {
      put_value(encoder);
    }
  }
}

static int encode(lua_State *L) {
  Encoder *encoder = lua_touserdata(L, -1);
  luaL_checkstack(L, WORKING_SLOTS, "too many values to copy");
  lua_pushnil(L);
  encoder->seen = lua_gettop(L);
  lua_pushnil(L);
  encoder->names = lua_gettop(L);
  put_count(encoder, (lua_Unsigned)encoder->count);
  for (int index = 1; index <= encoder->count; index++) {
    lua_pushvalue(L, index);
    put_value(encoder);
  }
  while (encoder->holder < encoder->objects.count) {
    if (lua_rawgeti(L, encoder->seen, ++encoder->holder) == LUA_TTABLE)
      put_fields(encoder);
    else
      put_upvalues(encoder);
    lua_pop(L, 1);
  }
  return 0;
}

int codec_encode(lua_State *L, int count, int flags, Bytes *message) {
  Encoder encoder = {.L = L, .message = message, .flags = flags, .count = count};
  lua_pushcfunction(L, encode);
  lua_insert(L, -count - 1);
  lua_pushlightuserdata(L, &encoder);
  int status = lua_pcall(L, count + 1, 0, 0);
  objects_free(&encoder.objects);
  bytes_clear(&encoder.class_copy);
  if (status == LUA_OK) return CODEC_OK;
  return encoder.refused != 0 ? encoder.refused : CODEC_FAILED;
}

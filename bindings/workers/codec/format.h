/* What the parts of the codec share.
 *
 * A message is a count, that many values, and then the contents of each object (table or Lua
 * function) in the order in which the objects were first met. So both sides go breadth first
 * without recursion, and an object's depth is that of the shortest path to it.
 *
 *   table:     items, END, key and value in turn, END, then ERROR_OBJECT or the metatable or NIL
 *   function:  for each upvalue, its value or JOINED
 *
 * Counts take seven bits a byte, lowest first. Numbers are in the machine's own form. */
#ifndef LULL_BINDINGS_WORKERS_CODEC_FORMAT_H
#define LULL_BINDINGS_WORKERS_CODEC_FORMAT_H

#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum CodecTag {
  TAG_NIL,
  TAG_FALSE,
  TAG_TRUE,
  TAG_INTEGER,
  TAG_FLOAT,
  TAG_STRING,      /* a count and the bytes */
  TAG_LONG_STRING, /* the same; a new constant */
  TAG_NAMED,       /* the same, with a name from codec_push_name; a new constant */
  TAG_CONSTANT,    /* the number of an earlier constant */
  TAG_GLOBALS,
  TAG_TABLE,    /* TableSizes; a new object */
  TAG_FUNCTION, /* its chunk, as a string value; a new object */
  TAG_OBJECT,   /* the number of an earlier object */
  TAG_JOINED,   /* the number of an earlier function, and of the upvalue that is shared with it */
  TAG_ERROR_OBJECT,
  TAG_END,
  TAG_POINTER, /* a light userdata */
  TAG_CLASS    /* a name, then a message with a copy, which may be empty: each as a count and the
                  bytes.    A new constant. */
} CodecTag;

typedef struct TableSizes {
  uint32_t items, pairs;
} TableSizes;

/* Pushes the index of what crosses by name, brought up to date with `package.loaded`. */
void codec_push_names(lua_State *L);

/* If the table or function on top crosses by name, pushes that name and returns true. May replace
 * the index at `names`. */
bool codec_push_name(lua_State *L, int names);

/* For a table and, on top, its name: whether it is a field of a module, and not itself one. */
bool codec_is_field(lua_State *L);

/* For such a field: whether it is a class that the module has made, and still holds. */
bool codec_is_class(lua_State *L, bool is_metatable);

/* Replaces the name on top with what it stands for here, or raises an error that calls it `noun`.
 */
void codec_resolve_name(lua_State *L, const char *noun);

/* Whether the table on top is an `_ENV` that only stands in for the globals. */
bool codec_is_globals_proxy(lua_State *L);

/* Pushes text for the way through the `count` values of the list at `path`, each of which holds the
 * next: " at upvalue 'config.log'", or "" for a single value. */
void codec_push_path(lua_State *L, int path, lua_Integer count);

#endif

/* Where the encoder is inside a value, and that place in words. */
#ifndef LULL_BINDINGS_JSON_PATH_H
#define LULL_BINDINGS_JSON_PATH_H

#include <lua.h>

/* A table that is being written. */
typedef struct JsonLevel {
  const struct JsonLevel *outer; /* or NULL */
  const void *identity;
  int depth;         /* from 1 */
  int table;         /* its stack slot */
  int key;           /* in an object, the slot of the current key; else 0 */
  lua_Integer index; /* in an array, that of the current item */
} JsonLevel;

/* Pushes and returns text such as " at orders[2].price", which is empty if `level` is NULL. */
const char *json_push_path(lua_State *L, const JsonLevel *level);

#endif

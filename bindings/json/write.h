/* Strings and numbers as JSON, the same in every locale. Each function writes at `out`, and returns
 * the end of what it wrote. */
#ifndef LULL_BINDINGS_JSON_WRITE_H
#define LULL_BINDINGS_JSON_WRITE_H

#include "bindings/json/workspace.h"

/* The room that a number needs, and that one byte of a string needs. */
#define JSON_NUMBER_ROOM 32
#define JSON_BYTE_ROOM 6

char *json_write_integer(char *out, lua_Integer value);

/* The shortest digits that read back as `value`, which is finite; always with a point or an
 * exponent, so that they read back as a float. */
char *json_write_float(char *out, double value, const Simdjson *library);

/* Escapes the characters that begin before `stop`, and moves `*text` past them. The string goes on
 * to `end`. Returns NULL if it is not UTF-8. */
char *json_write_characters(char *out, const char **text, const char *stop, const char *end);

#endif

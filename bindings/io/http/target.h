/* The target of a request: its path and query, and their percent-encoding. */
#ifndef LULL_BINDINGS_IO_HTTP_TARGET_H
#define LULL_BINDINGS_IO_HTTP_TARGET_H

#include "bindings/io/http/fields.h"

/* Both parts are still encoded. */
typedef struct Target {
  Span path, query;
} Target;

/* Splits "/path?query", "http://host/path?query" or "*". False for anything else; for a space or a
 * control character; and for a path with a broken escape or an encoded NUL. */
bool target_split(Span text, Target *target);

void target_push_path(lua_State *L, const Target *target);

/* Pushes the table of a query, read as browsers write forms: "+" is a space, and a "%" that begins
 * no escape stands for itself. Of repeated names the last counts. */
void target_push_query(lua_State *L, const Target *target);

#endif

/* The target of a request: its path and query, and their percent-encoding. */
#ifndef LULL_BINDINGS_IO_HTTP_TARGET_H
#define LULL_BINDINGS_IO_HTTP_TARGET_H

#include "bindings/io/http/fields.h"

/* The parts are still encoded. Only a target in absolute form has a host. */
typedef struct Target {
  Span host, path, query;
} Target;

/* Splits "/path?query", "http://host/path?query" or "*". False for anything else; for a space or a
 * control character; and for a path with a broken escape or an encoded NUL. */
bool target_split(Span text, Target *target);

/* Whether `text` is a host with an optional port, as RFC 3986 writes them. It may be empty. */
bool target_is_host(Span text);

/* Pushes `text` without its escapes, and with `plus` for each "+". A "%" that begins no escape
 * stands for itself. */
void target_push_decoded(lua_State *L, Span text, char plus);

void target_push_path(lua_State *L, const Target *target);

/* Pushes the table of a query, read as browsers write forms: "+" is a space. Of repeated names the
 * last counts. */
void target_push_query(lua_State *L, const Target *target);

#endif

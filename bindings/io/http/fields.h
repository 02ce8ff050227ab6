/* Header fields, between the wire and Lua's tables, for the client and the server. */
#ifndef LULL_BINDINGS_IO_HTTP_FIELDS_H
#define LULL_BINDINGS_IO_HTTP_FIELDS_H

#include <lua.h>
#include <stdbool.h>
#include <string.h>

/* Bytes that belong to something else. */
typedef struct Span {
  const char *data;
  size_t size;
} Span;

#define SPAN(literal) ((Span){"" literal, sizeof(literal) - 1})

static inline char ascii_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c + 'a' - 'A' : c); }

/* Whether `span` is `word`, which is in lower case, in any case. */
static inline bool span_is(Span span, const char *word) {
  if (span.size != strlen(word)) return false;
  for (size_t i = 0; i < span.size; i++)
    if (ascii_lower(span.data[i]) != word[i]) return false;
  return true;
}

/* Takes from `rest` what comes before the first `separator`, or all of it; and drops that one. */
Span span_take(Span *rest, char separator);

/* Without the white space at its ends. */
Span span_trim(Span span);

/* Whether it can be a method or the name of a field. */
bool span_is_token(Span span);

/* Whether `word`, which is in lower case, is in a list whose items are separated by commas. */
bool span_lists(Span list, const char *word);

typedef struct Field {
  Span name, value;
} Field;

/* Takes the next "name: value" from `lines`, passing over any line without a colon. */
bool fields_next(Span *lines, Field *field);

/* Pushes the table of `lines`: names in lower case, repeats joined, and `set-cookie` as a list. */
void fields_push(lua_State *L, Span lines);

/* Whether the field says where a body ends. Those are never taken from a script. */
static inline bool field_is_framing(const Field *field) {
  return span_is(field->name, "content-length") || span_is(field->name, "transfer-encoding");
}

typedef void FieldVisitor(lua_State *L, const Field *field, void *context);

/* Calls `visit`, which may raise, for each field in the script's table at `index`. Stops at the
 * first that cannot be sent, and pushes and returns the reason. Otherwise returns NULL. */
const char *fields_visit(lua_State *L, int index, FieldVisitor *visit, void *context);

#endif

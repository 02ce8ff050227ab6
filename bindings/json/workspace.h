/* What json.encode and json.decode keep from one call to the next, so that a small text costs no
 * allocation but Lua's own. */
#ifndef LULL_BINDINGS_JSON_WORKSPACE_H
#define LULL_BINDINGS_JSON_WORKSPACE_H

#include "bindings/core/object.h"
#include "bindings/json/parser.h"
#include "runtime/base/bytes.h"

/* The upvalue in which each of the two keeps its workspace, or nil. */
#define JSON_IDLE_WORKSPACE lua_upvalueindex(4)

/* The C++ functions that lull loads, as C sees them. */
typedef enum FloatFormat { FLOAT_SCIENTIFIC = 1, FLOAT_FIXED = 2 } FloatFormat;
typedef struct FloatEnd {
  char *end;
  int error;
} FloatEnd;
typedef struct Simdjson {
  const void *(*get_active_implementation)(void);
  FloatEnd (*to_chars)(char *start, char *end, double value, FloatFormat format);
} Simdjson;

typedef struct Workspace {
  const ObjectType *type;
  const Simdjson *library;
  JsonParser *parser; /* or NULL */
  size_t parser_capacity;
  Bytes text;
} Workspace;

/* Pushes a workspace for this call alone: a finalizer that runs meanwhile and uses JSON gets
 * another. If the call raises, the collector frees it. Raises if simdjson is missing. */
Workspace *workspace_take(lua_State *L);

/* Keeps the workspace at `index` for the next call, without any buffer that has grown large. */
void workspace_give_back(lua_State *L, int index);

ParseResult workspace_parse(Workspace *workspace, const char *text, size_t size, Tape *tape);

#endif

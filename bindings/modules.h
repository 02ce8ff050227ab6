/* How lull's modules are found and loaded.
 *
 * Each file of bindings/lull is compiled into the library, and its chunk is called with one
 * argument, `import`. import("lull") gives the main table, import("check") another of those files,
 * and import("native.net") a module written in C; both are loaded once, and neither is visible to
 * `require`. The public modules are listed in modules.c. The chunks have globals of their own:
 * see bindings/core/environment.h. */
#ifndef LULL_BINDINGS_MODULES_H
#define LULL_BINDINGS_MODULES_H

#include <lua.h>
#include <stddef.h>

#include "bindings/lull.h"

typedef struct EmbeddedChunk {
  const char *name; /* NULL ends the list */
  const unsigned char *code;
  size_t size;
} EmbeddedChunk;

extern const EmbeddedChunk embedded_chunks[];

/* Pushes what `import(name)` gives. May raise. */
void module_import(lua_State *L, const char *name);

#endif

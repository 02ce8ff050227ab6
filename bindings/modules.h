/* How lull's modules are found and loaded.
 *
 * Each file of bindings/lull is compiled into the library, and its chunk is called with one
 * argument, `import`. import("lull") gives the main table, import("check") another of those files,
 * and import("native.net") a module written in C; both are loaded once, and neither is visible to
 * `require`. The public modules are listed in modules.c. */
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

/* Each adds its public functions to the table on top of the stack. */
void register_time(lua_State *L);
void register_tasks(lua_State *L);
void register_scopes(lua_State *L);
void register_run(lua_State *L);
void register_generator(lua_State *L);
void register_queue(lua_State *L);
void register_locks(lua_State *L);
void register_events(lua_State *L);
void register_workers(lua_State *L);
void register_inspection(lua_State *L);

/* Each pushes the table of one native module, and returns 1. */
int open_core(lua_State *L);
int open_net(lua_State *L);
int open_fs(lua_State *L);
int open_process(lua_State *L);
int open_signal(lua_State *L);
int open_http_client(lua_State *L);
int open_http_server(lua_State *L);
int open_sqlite(lua_State *L);

#endif

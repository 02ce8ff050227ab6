/* The entry points of lull's parts in C, which bindings/modules.c puts together. */
#ifndef LULL_BINDINGS_CORE_OPENERS_H
#define LULL_BINDINGS_CORE_OPENERS_H

#include <lua.h>

/* Each adds its public functions to the table on top of the stack. */
void register_time(lua_State *L);
void register_tasks(lua_State *L);
void register_scopes(lua_State *L);
void register_run(lua_State *L);
void register_generator(lua_State *L);
void register_queue(lua_State *L);
void register_select(lua_State *L);
void register_task_local(lua_State *L);
void register_reporter(lua_State *L);
void register_locks(lua_State *L);
void register_events(lua_State *L);
void register_workers(lua_State *L);
void register_simulation(lua_State *L); /* has none, but puts its network behind lull.net */

/* The same. `thread_stats` gives the field `threads` of `lull.stats`. */
void register_inspection(lua_State *L, lua_CFunction thread_stats);

/* Each pushes the table of one native module, and returns 1. */
int open_core(lua_State *L);
int open_search(lua_State *L);
int open_failure(lua_State *L);
int open_net(lua_State *L);
int open_tls(lua_State *L);
int open_fs(lua_State *L);
int open_process(lua_State *L);
int open_signal(lua_State *L);
int open_http_client(lua_State *L);
int open_http_server(lua_State *L);
int open_http_files(lua_State *L);
int open_http_text(lua_State *L);
int open_sim(lua_State *L);
int open_sqlite(lua_State *L);
int open_drivers(lua_State *L);
int open_json(lua_State *L);
int open_websocket(lua_State *L);
int open_redis(lua_State *L);

#endif

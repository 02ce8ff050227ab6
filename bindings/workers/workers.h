/* Jobs in other threads and processes. */
#ifndef LULL_BINDINGS_WORKERS_WORKERS_H
#define LULL_BINDINGS_WORKERS_WORKERS_H

#include <lua.h>

/* Pushes `{size=, busy=, queued=}` of the thread pools, for `lull.stats`. */
int workers_push_stats(lua_State *L);

#endif

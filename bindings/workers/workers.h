/* Jobs in other threads and processes. */
#ifndef LULL_BINDINGS_WORKERS_WORKERS_H
#define LULL_BINDINGS_WORKERS_WORKERS_H

#include <lua.h>

/* Pushes `{size=, busy=, queued=}` of the thread pools, for `lull.stats`. */
void workers_push_stats(lua_State *L);

/* Serves as a process worker, and exits, if that is what the command was started as. It is defined
 * in the command alone. */
void workers_serve_if_asked(int count, char **arguments);

#endif

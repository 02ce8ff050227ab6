/* The instrument that reports tasks which can never go on, while others still run; and the cleanup
 * that holds up an exit.
 *
 * A few times a second it looks for tasks that wait for one another or for one that has ended,
 * which needs only the waits (wait_graph.h). As often as it can afford, it also searches the heap
 * (stuck_search.h). It rests while nothing changes. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STUCK_H
#define LULL_RUNTIME_DIAGNOSTICS_STUCK_H

#include "runtime/diagnostics/watchdog.h"

/* It holds the loop for no longer than about `slice` at a time. May raise. */
void stuck_attach(lua_State *L, Loop *loop, Watchdog *watchdog, Nanoseconds slice);

#endif

/* What watches a running loop: signals, the blocking report, lag, the trace and the timeline. */
#ifndef LULL_RUNTIME_MONITOR_H
#define LULL_RUNTIME_MONITOR_H

#include "runtime/loop.h"

/* Around each run. monitor_start may raise, and has then changed nothing. */
void monitor_start(lua_State *L, Loop *loop);
void monitor_stop(Loop *loop);

#endif

/* lull.on_report, and the task that gives reports to its function. */
#ifndef LULL_BINDINGS_CORE_REPORTER_H
#define LULL_BINDINGS_CORE_REPORTER_H

#include "runtime/scheduler/loop.h"

/* For a loop that has just started. May raise. */
void reporter_attach(lua_State *L, Loop *loop);

#endif

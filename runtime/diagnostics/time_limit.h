/* A limit on the real time that a run may take, whatever its clock says and its tasks do.
 *
 * When the time is up, the tasks are described and the run is cancelled; Lua code that does not
 * wait is interrupted. If that is not enough, shields stop protecting, and in the end the process
 * exits. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_TIME_LIMIT_H
#define LULL_RUNTIME_DIAGNOSTICS_TIME_LIMIT_H

#include "runtime/scheduler/loop.h"

/* For a loop that runs. `name` says what has the limit, should the process exit. May raise. */
void time_limit_attach(lua_State *L, Loop *loop, Nanoseconds duration, const char *name);

/* Pushes the tree of tasks as it was when the time of the latest limit was up, or nil. */
void time_limit_push_dump(lua_State *L);

#endif

/* The instrument that records what each task did when, for the trace and the timeline. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_RECORDER_H
#define LULL_RUNTIME_DIAGNOSTICS_RECORDER_H

#include "runtime/scheduler/loop.h"

/* `trace` is a path or NULL. A step that takes longer than `slow` counts as blocking. May raise. */
void recorder_attach(lua_State *L, Loop *loop, bool timeline, const char *trace, Nanoseconds slow);

#endif

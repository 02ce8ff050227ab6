/* Starting a loop, for `lull.run` and for the command. */
#ifndef LULL_BINDINGS_CORE_RUN_H
#define LULL_BINDINGS_CORE_RUN_H

#include "runtime/loop.h"

/* Starts the loop, and runs the function at `first`, with the values above it as arguments, as the
 * main task. Returns the count of its results, pushed; or raises as by failure_raise. If
 * loop->exit_status is then set, it has printed any failure and returns 0: the caller must exit. */
int run_outermost(lua_State *L, Loop *loop, const LoopOptions *options, int first);

#endif

/* Starting a loop, for `lull.run` and for the command. */
#ifndef LULL_BINDINGS_CORE_RUN_H
#define LULL_BINDINGS_CORE_RUN_H

#include "runtime/diagnostics/diagnostics.h"

typedef struct RunOptions {
  LoopOptions loop;
  DiagnosticOptions diagnostics;
  const char *choices; /* as for choices_attach; read during run_begin only */
} RunOptions;

#define RUN_DEFAULT_OPTIONS ((RunOptions){.diagnostics.slow = DEFAULT_SLOW})

/* Starts the loop, and runs the function at `first`, with the values above it as arguments, as the
 * main task. Returns the count of its results, pushed; or raises as by failure_raise. If
 * loop_exit_status is then set, it has printed any failure and returns 0: the caller must exit. */
int run_outermost(lua_State *L, Loop *loop, const RunOptions *options, int first);

/* Its two ends, for a caller that drives the loop itself. run_begin replaces the function and its
 * arguments by the run. run_end, with the run on top, returns whether it has pushed a failure. */
void run_begin(lua_State *L, Loop *loop, const RunOptions *options, int first);
bool run_end(lua_State *L, Loop *loop);

/* The results of the main task of the ended run at `index`, as from task_push_outcome. */
int run_push_results(lua_State *L, int index);

/* Checks the arguments of `lull.run`, and returns the index of the function. */
int run_check_arguments(lua_State *L, RunOptions *options);

#endif

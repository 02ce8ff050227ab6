/* The tree of tasks as text. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_DUMP_H
#define LULL_RUNTIME_DIAGNOSTICS_DUMP_H

#include "runtime/scheduler/loop.h"

/* Pushes the tree as a string, without a new line at its end. May raise. */
void dump_push(lua_State *L, Loop *loop);

/* Prints the tree of a running loop. Runs between steps; never raises. */
void dump_print(Loop *loop);

/* Report the tasks that are FINDING_STUCK; and all tasks, as what has held up an exit for that
 * long. They run between steps, and never raise. */
void dump_report_stuck(Loop *loop);
void dump_report_cleanup(Loop *loop, Nanoseconds duration);

/* Has the tree printed at a deadlock. */
void dump_attach(lua_State *L, Loop *loop);

#endif

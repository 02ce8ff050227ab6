/* The beginning and the end of a run of the loop. turn.h drives it in between. */
#ifndef LULL_RUNTIME_SCHEDULER_RUN_H
#define LULL_RUNTIME_SCHEDULER_RUN_H

#include "runtime/scheduler/loop.h"

/* Begins a run with a clock at zero. May raise, and has then changed nothing. */
void loop_start(lua_State *L, Loop *loop, const LoopOptions *options);

/* Ends the run, and stops its instruments. */
void loop_stop(Loop *loop);

/* Cancels every task; when they have ended, the process is to exit. The first status stands, unless
 * it is 0 and `is_failure` is set. */
void loop_request_exit(Loop *loop, int status, bool is_failure);

/* For a state that closes in the middle of a run: stops the loop for good, and drops the tasks
 * where they wait. Does nothing after loop_abandon. */
void loop_drop_tasks(Loop *loop);

/* For a process that closes the state only to run its finalizers, and then exits: has the closing
 * wait for nothing. */
void loop_abandon(Loop *loop);

#endif

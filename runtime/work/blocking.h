/* Threads for C calls that block, such as those on files. They start when they are first needed.
 *
 * libuv's own threads are not used: libuv aborts when it cannot start one, and joins them all when
 * the program exits, however long they are stuck. */
#ifndef LULL_RUNTIME_WORK_BLOCKING_H
#define LULL_RUNTIME_WORK_BLOCKING_H

#include "runtime/work/pool.h"

/* Each has threads of its own, so that a name server which does not answer holds up no file. */
typedef enum BlockingPool { BLOCKING_FILES, BLOCKING_LOOKUPS, BLOCKING_POOLS } BlockingPool;

/* The first member of the work's own struct. The `cancel` of its kind is job_cancel. */
typedef struct BlockingJob {
  union {
    Job job;
    Operation operation;
  };
  void (*run)(Operation *operation);
} BlockingJob;

/* Once for each Lua state, right after its loop is made. May raise. */
void blocking_open(lua_State *L, Loop *loop);

/* Starts the operation, and has `run` called on a thread, where no signal arrives. If no thread can
 * start, the operation completes with the reason in `job.error`. The thread may outlive the Lua
 * state, unless `job.must_finish` is set. */
void blocking_submit(Loop *loop, BlockingPool pool, BlockingJob *job, void (*run)(Operation *));

#endif

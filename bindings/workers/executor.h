/* The Lua state in which a worker runs its jobs, and what it is told and tells.
 *
 * A request is the caller's context, then the function and its arguments. A reply is a JobEnding in
 * one byte, and its values. It is empty if the job was stopped, or there was no memory for one. */
#ifndef LULL_BINDINGS_WORKERS_EXECUTOR_H
#define LULL_BINDINGS_WORKERS_EXECUTOR_H

#include "runtime/base/bytes.h"
#include "runtime/scheduler/loop.h"

typedef enum JobEnding {
  JOB_RETURNED,   /* the results */
  JOB_RAISED,     /* the error value, and the worker's frames */
  JOB_BAD_RESULT, /* text that says which result could not be copied */
  JOB_BAD_ERROR   /* the same for the error value */
} JobEnding;

/* Zeroed, it is closed. */
typedef struct Executor {
  lua_State *L;
  Loop *loop;
  int codec_flags;
  bool is_stopping;   /* errors from now on come of stopping the job, and are not its own */
  bool has_raised;    /* the job, before that */
  Bytes global_names; /* of the last job's caller */
  int live_kilobytes; /* after the last full collection */
} Executor;

/* False if memory ran out. */
bool executor_open(Executor *executor, int codec_flags);
void executor_close(Executor *executor);

/* Replaces the request with its reply. */
void executor_run(Executor *executor, Bytes *message);

/* Before a rest, in which no collector runs: frees what a large job has left behind. */
void executor_tidy(Executor *executor);

#endif

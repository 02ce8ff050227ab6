/* A job as its caller sees it: copied, waited for, and turned back into results or an error. */
#ifndef LULL_BINDINGS_WORKERS_JOBS_H
#define LULL_BINDINGS_WORKERS_JOBS_H

#include "runtime/base/bytes.h"
#include "runtime/scheduler/task.h"
#include "runtime/work/pool.h"

typedef struct LuaJob {
  Job job;
  Loop *loop;
  Bytes message;   /* the request, which the worker replaces with the reply */
  bool has_failed; /* there is no reply */
  char *fault;     /* why not; NULL if there was no memory to say */
} LuaJob;

/* For a worker that cannot give a reply. */
void job_fail(LuaJob *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Has `pool` run the function at `first` with the values above it, and suspends `task`, which has
 * been through wait_enter. Call it as `return jobs_run(...)`. */
int jobs_run(lua_State *L, Task *task, Pool *pool, const WorkerKind *kind, int first);

#endif

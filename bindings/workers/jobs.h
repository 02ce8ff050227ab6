/* A job as its caller sees it: copied, waited for, and turned back into results or an error. */
#ifndef LULL_BINDINGS_WORKERS_JOBS_H
#define LULL_BINDINGS_WORKERS_JOBS_H

#include "runtime/scheduler/task.h"
#include "runtime/work/pool.h"

/* Has `pool` run the function at `first` with the values above it, and suspends `task`, which has
 * been through wait_enter. Call it as `return jobs_run(...)`. */
int jobs_run(lua_State *L, Task *task, Pool *pool, const WorkerKind *kind, int first);

#endif

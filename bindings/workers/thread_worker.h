/* The worker that runs jobs on its own thread. */
#ifndef LULL_BINDINGS_WORKERS_THREAD_WORKER_H
#define LULL_BINDINGS_WORKERS_THREAD_WORKER_H

#include "runtime/work/pool.h"

extern const WorkerKind thread_worker_kind;

/* For a program that is about to exit, and so to flush every file: keeps it from waiting for the
 * lock of stdin, which a job that is stuck in `io.read` holds. */
void thread_workers_allow_exit(void);

#endif

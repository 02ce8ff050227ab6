/* The worker that runs jobs on its own thread. */
#ifndef LULL_BINDINGS_CORE_THREAD_WORKER_H
#define LULL_BINDINGS_CORE_THREAD_WORKER_H

#include "runtime/pool.h"

extern const WorkerKind thread_worker_kind;

#endif

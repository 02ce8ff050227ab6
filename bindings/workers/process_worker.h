/* The worker whose thread passes jobs to a process. That thread starts, feeds and reaps it, so the
 * loop waits for none of this. The pool's setting is from worker_program_push_library. */
#ifndef LULL_BINDINGS_WORKERS_PROCESS_WORKER_H
#define LULL_BINDINGS_WORKERS_PROCESS_WORKER_H

#include "runtime/work/pool.h"

extern const WorkerKind process_worker_kind;

#endif

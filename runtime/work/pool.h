/* Pools of workers. Every worker is a thread of lull's own, which runs its jobs itself or passes
 * them to a process that it looks after. A worker takes the next queued job without the loop's
 * help, so a busy loop does not starve a pool.
 *
 * All these functions are for the loop's thread, but pool_set_exit. */
#ifndef LULL_RUNTIME_WORK_POOL_H
#define LULL_RUNTIME_WORK_POOL_H

#include <signal.h>

#include "runtime/work/operation.h"

/* A pool lasts until its owner has released it and its last worker has left. */
typedef struct Pool Pool;
typedef struct Worker Worker;

/* An operation that a pool runs. The `cancel` of its kind is job_cancel. */
typedef struct Job {
  Operation operation;
  int error;        /* an errno value if it completed without having run; else 0 */
  bool must_finish; /* closing the Lua state waits for it */
  Pool *pool;
  Worker *worker; /* while it runs */
  Link link;      /* while it is queued */
} Job;

/* `open`, `wake` and `stop` are called from outside, and the rest on the worker's own thread. */
typedef struct WorkerKind {
  size_t size;     /* of a struct that begins with a Worker, and starts zeroed */
  bool is_process; /* it leaves promptly when stopped, and has to before the program ends */
  int (*open)(Worker *worker); /* returns 0 or an errno value */
  void (*run)(Worker *worker, Job *job);
  void (*sleep)(Worker *worker); /* returns once for each `wake`, which may have come before */
  void (*wake)(Worker *worker);
  /* Cuts `run` short, which may be about to begin or to return; the worker then leaves, and another
   * takes its place. NULL for workers whose jobs end soon by themselves. */
  void (*stop)(Worker *worker);
  void (*close)(Worker *worker);
} WorkerKind;

struct Worker {
  const WorkerKind *kind;
  const char *setting; /* what pool_open was given */
  pthread_t thread;
  sigset_t signals; /* the mask of the thread that started it */
  Pool *pool;
  Link link;
  Job *job; /* a sleeper that is woken with none leaves */
  bool is_stopped;
};

/* Pools that end together. Begin with list_init. */
typedef List PoolSet;

typedef struct PoolCounts {
  size_t size, busy, queued;
} PoolCounts;

/* Starts no worker yet. Takes a copy of `setting`. NULL if memory ran out. */
Pool *pool_open(PoolSet *set, const WorkerKind *kind, size_t size, const char *setting);

/* Starts the job's operation. If the pool is closed, that completes with ECANCELED. */
void pool_submit(Pool *pool, Job *job);

/* Takes no more jobs. Workers leave once the jobs already taken are done. */
void pool_close(Pool *pool);
bool pool_is_closed(const Pool *pool);

/* Closes the pool, and lets go of it. */
void pool_release(Pool *pool);

/* A queued job never starts, and a running one has its worker stopped. Does not wait. */
void job_cancel(Operation *operation);

/* Whether the job is queued, and cannot start until a stopped worker gets out of its job. */
bool job_is_shut_out(const Job *job);

/* The sums over the pools of one kind. */
PoolCounts pool_set_count(PoolSet *set, const WorkerKind *kind);

/* Blocks until the jobs that must finish have. */
void pool_set_finish(PoolSet *set);

/* Cancels every job, waits a moment for the workers that are not stuck to leave, and empties the
 * set. Its pools stay valid, and closed, until they are released. */
void pool_set_close(PoolSet *set);

/* As fork, for a child that goes on using its pools. There they start workers of their own. */
pid_t pools_fork(void);

/* For a program that is about to exit: ends and reaps its processes. From any thread. */
void pool_set_exit(PoolSet *set);

#endif

/* Pools of workers. Every worker is a thread of lull's own, which runs its jobs itself or passes
 * them to a process that it looks after. A worker takes the next queued job without the loop's
 * help, so a busy loop does not starve a pool.
 *
 * All these functions are for the loop's thread, but job_fail and pool_set_exit. */
#ifndef LULL_RUNTIME_WORK_POOL_H
#define LULL_RUNTIME_WORK_POOL_H

#include <signal.h>

#include "runtime/base/bytes.h"
#include "runtime/base/list.h"
#include "runtime/base/nanoseconds.h"
#include "runtime/scheduler/inbox.h"

/* The pools of one Lua state. Like each pool, it lasts until its last worker has left. */
typedef struct PoolSet PoolSet;
typedef struct Pool Pool;
typedef struct Worker Worker;

typedef struct Job {
  Bytes message;   /* the request, which the worker replaces with the reply */
  char *fault;     /* see job_fault */
  bool has_failed; /* there is no reply */
  List waiter;     /* woken when the job has ended */
  Pool *pool;
  Worker *worker; /* while it runs */
  Link link;      /* while it is queued */
  Message completion;
} Job;

/* `open`, `wake` and `stop` are called from outside, and the rest on the worker's own thread. */
typedef struct WorkerKind {
  size_t size;     /* of a struct that begins with a Worker, and starts zeroed */
  bool is_process; /* it leaves promptly when stopped, and has to before the program ends */
  int (*open)(Worker *worker); /* returns 0 or an errno value */
  void (*run)(Worker *worker, Job *job);
  void (*sleep)(Worker *worker); /* returns once for each `wake`, which may have come before */
  void (*wake)(Worker *worker);
  void (*stop)(Worker *worker); /* cuts `run` short, which may be about to begin or to return */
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

typedef struct PoolCounts {
  size_t size, busy, queued;
} PoolCounts;

/* NULL if memory ran out. */
PoolSet *pool_set_open(void);

/* Cancels every job, waits a moment for the workers that are not stuck to leave, and lets go of the
 * set. Its pools stay valid, and closed, until they are released. */
void pool_set_close(PoolSet *set);

/* For a program that is about to exit: ends and reaps its processes. From any thread. */
void pool_set_exit(PoolSet *set);

/* The sums over the pools of one kind. */
PoolCounts pool_set_count(PoolSet *set, const WorkerKind *kind);

/* Starts no worker yet. Takes a copy of `setting`. NULL if memory ran out. */
Pool *pool_open(PoolSet *set, const WorkerKind *kind, size_t size, const char *setting);

/* Takes no more jobs. Workers leave once the jobs already taken are done. */
void pool_close(Pool *pool);

/* Closes the pool, and lets go of it. */
void pool_release(Pool *pool);

/* False if the pool is closed. Otherwise the job is the pool's until its waiter is woken, which is
 * by way of `inbox`. */
bool pool_submit(Pool *pool, Job *job, Inbox *inbox);

/* NULL if memory ran out. */
Job *job_new(void);
void job_free(Job *job);

/* Gives up a submitted job whose waiter has left without being woken. Does not wait. */
void job_cancel(Job *job);

/* For a job that gets no reply: these set and give the reason. */
void job_fail(Job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
const char *job_fault(const Job *job);

#endif

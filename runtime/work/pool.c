#include "runtime/work/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/platform/thread.h"

/* How long the program's end, and the closing of a pool, wait for workers that are leaving. */
#define EXIT_TIMEOUT SECOND
#define CLOSE_TIMEOUT (50 * MILLISECOND)

/* How many stopped workers may be stuck in their jobs, or as many as the pool's size if that is
 * more, before they take up its places. */
enum { SPARE_WORKERS = 32 };

struct Pool {
  Link link; /* in its set */
  const WorkerKind *kind;
  PoolCounts counts;
  size_t stopped;    /* workers that are yet to leave */
  size_t unfinished; /* jobs that must finish */
  size_t references; /* the owner, each worker, and `refill` while it is posted */
  List queue;
  List idle; /* the one that worked last is last, and the first to be used again */
  List busy;
  List leaving; /* those that are worth waiting for */
  Inbox *inbox; /* NULL before the first job */
  Message refill;
  unsigned generation; /* of the process that its workers belong to */
  bool is_refilling, is_exiting;
  atomic_bool is_closed;
  char setting[];
};

/* Guards every set, pool and worker, and the jobs that they hold. It is static because any of those
 * may outlive the others. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Announces that a worker has left, or that a job which must finish has. */
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

/* How many calls of pools_fork lie between the first process and this one. */
static unsigned generation;

#define FOR_EACH_POOL(pool, set)                                                                   \
  for (Pool * (pool) = (Pool *)(set)->next; &(pool)->link != (set);                                \
       (pool) = (Pool *)(pool)->link.next)

static void release_and_unlock(Pool *pool) {
  if (--pool->references == 0) {
    list_remove(&pool->link);
    if (pool->inbox != NULL) inbox_release(pool->inbox);
    free(pool);
  }
  pthread_mutex_unlock(&lock);
}

pid_t pools_fork(void) {
  pthread_mutex_lock(&lock);
  pid_t child = fork();
  if (child == 0) generation++;
  pthread_mutex_unlock(&lock);
  return child;
}

/* A fork has none of its parent's threads, and must leave its parent's processes alone. */
static void forget_inherited_workers(Pool *pool) {
  if (pool->generation == generation) return;
  pool->generation = generation;
  pool->counts.busy = pool->counts.queued = pool->stopped = pool->unfinished = 0;
  list_init(&pool->queue);
  list_init(&pool->idle);
  list_init(&pool->busy);
  list_init(&pool->leaving);
}

/* Jobs. */

static Job *first_queued(const Pool *pool) { return CONTAINER_OF(pool->queue.next, Job, link); }

static void dequeue(Job *job) {
  list_remove(&job->link);
  job->pool->counts.queued--;
}

static void count_as_finished(const Job *job) {
  if (job->must_finish && --job->pool->unfinished == 0) pthread_cond_broadcast(&progress);
}

static void refuse_queued(Job *job, int error) {
  dequeue(job);
  count_as_finished(job);
  job->error = error;
  operation_complete(&job->operation);
}

/* Workers. */

static void move_worker(Worker *worker, List *list) {
  list_remove(&worker->link);
  list_append(list, &worker->link);
}

static void assign_first_queued(Worker *worker) {
  worker->job = first_queued(worker->pool);
  dequeue(worker->job);
  worker->job->worker = worker;
  worker->pool->counts.busy++;
  move_worker(worker, &worker->pool->busy);
}

static void unassign(Worker *worker) {
  worker->job->worker = NULL;
  worker->pool->counts.busy--;
}

/* Gives a worker that has run its job the next one, or none. Returns whether it is to sleep. */
static bool reassign(Worker *worker) {
  Pool *pool = worker->pool;
  count_as_finished(worker->job);
  if (!worker->is_stopped) unassign(worker);
  worker->job = NULL;
  if (worker->is_stopped) return false;
  if (list_is_empty(&pool->queue))
    move_worker(worker, pool->is_closed ? &pool->leaving : &pool->idle);
  else
    assign_first_queued(worker);
  return worker->job == NULL && !pool->is_closed;
}

/* The worker is idle before the loop hears of the job's end, so that a follow-up finds it. A job
 * that the program's exit has cut short never completes, or its task would report a failure. */
static void run_job(Worker *worker) {
  Job *job = worker->job;
  worker->kind->run(worker, job);
  pthread_mutex_lock(&lock);
  bool is_idle = reassign(worker), is_exiting = worker->pool->is_exiting;
  pthread_mutex_unlock(&lock);
  if (!is_exiting) operation_complete(&job->operation);
  if (is_idle) worker->kind->sleep(worker);
}

static void refill_later(Pool *pool);

static void *run_worker(void *argument) {
  Worker *worker = argument;
  Pool *pool = worker->pool;
  worker->kind->sleep(worker);
  while (worker->job != NULL) run_job(worker);
  worker->kind->close(worker);
  pthread_mutex_lock(&lock);
  list_remove(&worker->link);
  if (worker->is_stopped) {
    pool->stopped--;
    refill_later(pool);
  }
  free(worker);
  pthread_cond_broadcast(&progress);
  release_and_unlock(pool);
  return NULL;
}

static int start_thread(Worker *worker) {
  int error = pthread_sigmask(SIG_SETMASK, NULL, &worker->signals);
  if (error == 0) error = worker->kind->open(worker);
  if (error != 0) return error;
  error = thread_start(&worker->thread, run_worker, worker);
  if (error == 0)
    pthread_detach(worker->thread);
  else
    worker->kind->close(worker);
  return error;
}

/* Adds a sleeping worker to the idle ones. Returns 0 or an errno value. */
static int add_worker(Pool *pool) {
  Worker *worker = calloc(1, pool->kind->size);
  if (worker == NULL) return ENOMEM;
  *worker = (Worker){.kind = pool->kind, .setting = pool->setting, .pool = pool};
  int error = start_thread(worker);
  if (error != 0) {
    free(worker);
    return error;
  }
  pool->references++;
  list_append(&pool->idle, &worker->link);
  return 0;
}

/* The lock is let go around the wake-up, or the worker might run at once, only to stop at it. */
static void wake_idle_worker(Pool *pool) {
  Worker *worker = CONTAINER_OF(pool->idle.previous, Worker, link);
  assign_first_queued(worker);
  pthread_mutex_unlock(&lock);
  pool->kind->wake(worker);
  pthread_mutex_lock(&lock);
}

static bool has_room(const Pool *pool) {
  size_t size = pool->counts.size, busy = pool->counts.busy;
  return busy < size && busy + pool->stopped < size + (size > SPARE_WORKERS ? size : SPARE_WORKERS);
}

/* Starts queued jobs while there is room. When no worker can start, a job fails, unless it can
 * count on one that is busy to be free soon. */
static void dispatch(Pool *pool) {
  while (!list_is_empty(&pool->queue) && has_room(pool)) {
    int error = list_is_empty(&pool->idle) ? add_worker(pool) : 0;
    if (error == 0)
      wake_idle_worker(pool);
    else if (pool->kind->stop == NULL && pool->counts.busy > 0)
      return;
    else
      refuse_queued(first_queued(pool), error);
  }
}

void pool_submit(Pool *pool, Job *job) {
  operation_start(&job->operation);
  job->pool = pool;
  job->error = 0;
  pthread_mutex_lock(&lock);
  forget_inherited_workers(pool);
  if (pool->inbox == NULL) pool->inbox = inbox_retain(job->operation.inbox);
  list_append(&pool->queue, &job->link);
  pool->counts.queued++;
  pool->unfinished += job->must_finish;
  if (pool->is_closed)
    refuse_queued(job, ECANCELED);
  else
    dispatch(pool);
  pthread_mutex_unlock(&lock);
}

/* Cancellation. */

static void deliver_refill(Message *message) {
  Pool *pool = CONTAINER_OF(message, Pool, refill);
  pthread_mutex_lock(&lock);
  pool->is_refilling = false;
  dispatch(pool);
  release_and_unlock(pool);
}

/* A place that cancellation frees is filled only on the next turn: the same cancellation may be on
 * its way to the queued jobs, which must then never start. */
static void refill_later(Pool *pool) {
  if (pool->is_refilling || list_is_empty(&pool->queue)) return;
  pool->is_refilling = inbox_post(pool->inbox, &pool->refill);
  if (pool->is_refilling) pool->references++;
}

/* The worker completes its job and leaves, whenever it gets out of that job. */
static void stop_worker(Worker *worker) {
  unassign(worker);
  worker->is_stopped = true;
  worker->pool->stopped++;
  list_remove(&worker->link);
  if (worker->kind->is_process) list_append(&worker->pool->leaving, &worker->link);
  worker->kind->stop(worker);
}

void job_cancel(Operation *operation) {
  Job *job = (Job *)operation;
  pthread_mutex_lock(&lock);
  if (job->worker != NULL && job->worker->kind->stop != NULL) {
    stop_worker(job->worker);
    refill_later(job->pool);
  } else if (job->pool != NULL && !list_is_empty(&job->link)) {
    refuse_queued(job, ECANCELED);
  }
  pthread_mutex_unlock(&lock);
}

bool job_is_shut_out(const Job *job) {
  pthread_mutex_lock(&lock);
  bool is_shut_out =
      !list_is_empty(&job->link) && job->pool->counts.busy == 0 && !has_room(job->pool);
  pthread_mutex_unlock(&lock);
  return is_shut_out;
}

/* Pools. */

Pool *pool_open(PoolSet *set, const WorkerKind *kind, size_t size, const char *setting) {
  size_t setting_size = strlen(setting) + 1;
  Pool *pool = malloc(sizeof *pool + setting_size);
  if (pool == NULL) return NULL;
  *pool = (Pool){.kind = kind, .counts.size = size, .references = 1, .generation = generation};
  pool->refill.deliver = deliver_refill;
  memcpy(pool->setting, setting, setting_size);
  list_init(&pool->queue);
  list_init(&pool->idle);
  list_init(&pool->busy);
  list_init(&pool->leaving);
  pthread_mutex_lock(&lock);
  list_append(set, &pool->link);
  pthread_mutex_unlock(&lock);
  return pool;
}

static void dismiss_idle(Pool *pool) {
  forget_inherited_workers(pool);
  pool->is_closed = true;
  while (!list_is_empty(&pool->idle)) {
    Worker *worker = CONTAINER_OF(pool->idle.next, Worker, link);
    move_worker(worker, &pool->leaving);
    pool->kind->wake(worker);
  }
}

static void stop_busy(Pool *pool) {
  while (pool->kind->stop != NULL && !list_is_empty(&pool->busy))
    stop_worker(CONTAINER_OF(pool->busy.next, Worker, link));
}

/* False once `deadline` has passed. */
static bool await_progress(Nanoseconds deadline) {
  struct timespec until = {.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND};
  return pthread_cond_clockwait(&progress, &lock, CLOCK_MONOTONIC, &until) == 0;
}

void pool_close(Pool *pool) {
  Nanoseconds deadline = clock_real() + CLOSE_TIMEOUT;
  pthread_mutex_lock(&lock);
  dismiss_idle(pool);
  while (pool->kind->is_process && !list_is_empty(&pool->leaving))
    if (!await_progress(deadline)) break;
  pthread_mutex_unlock(&lock);
}

bool pool_is_closed(const Pool *pool) { return pool->is_closed; }

void pool_release(Pool *pool) {
  pthread_mutex_lock(&lock);
  dismiss_idle(pool);
  release_and_unlock(pool);
}

/* Sets. */

PoolCounts pool_set_count(PoolSet *set, const WorkerKind *kind) {
  PoolCounts sum = {0};
  pthread_mutex_lock(&lock);
  FOR_EACH_POOL(pool, set) {
    if (pool->kind != kind) continue;
    sum.size += pool->is_closed ? pool->counts.busy : pool->counts.size;
    sum.busy += pool->counts.busy;
    sum.queued += pool->counts.queued;
  }
  pthread_mutex_unlock(&lock);
  return sum;
}

static bool has_unfinished_job(PoolSet *set) {
  FOR_EACH_POOL(pool, set) {
    if (pool->unfinished > 0) return true;
  }
  return false;
}

void pool_set_finish(PoolSet *set) {
  pthread_mutex_lock(&lock);
  while (has_unfinished_job(set)) pthread_cond_wait(&progress, &lock);
  pthread_mutex_unlock(&lock);
}

static bool is_anyone_leaving(PoolSet *set, bool only_processes) {
  FOR_EACH_POOL(pool, set) {
    if (!list_is_empty(&pool->leaving) && (pool->kind->is_process || !only_processes)) return true;
  }
  return false;
}

static void await_leavers(PoolSet *set, bool only_processes) {
  Nanoseconds deadline = clock_real() + EXIT_TIMEOUT;
  while (is_anyone_leaving(set, only_processes))
    if (!await_progress(deadline)) break;
}

void pool_set_close(PoolSet *set) {
  pthread_mutex_lock(&lock);
  FOR_EACH_POOL(pool, set) {
    dismiss_idle(pool);
    while (!list_is_empty(&pool->queue)) refuse_queued(first_queued(pool), ECANCELED);
    stop_busy(pool);
  }
  await_leavers(set, false);
  while (!list_is_empty(set)) list_remove(set->next);
  pthread_mutex_unlock(&lock);
}

void pool_set_exit(PoolSet *set) {
  pthread_mutex_lock(&lock);
  FOR_EACH_POOL(pool, set) {
    if (!pool->kind->is_process) continue;
    pool->is_exiting = true;
    dismiss_idle(pool);
    stop_busy(pool);
  }
  await_leavers(set, true);
  pthread_mutex_unlock(&lock);
}

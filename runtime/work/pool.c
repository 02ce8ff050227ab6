#include "runtime/work/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/platform/thread.h"
#include "runtime/scheduler/wait.h"

/* How long the program's end, and the closing of a pool, wait for workers that are leaving. */
#define EXIT_PATIENCE SECOND
#define CLOSE_PATIENCE (50 * MILLISECOND)

/* The one lock guards the set, its pools, their workers, and the jobs that they hold. */
struct PoolSet {
  uv_mutex_t lock;
  uv_cond_t departure;
  List pools;
  Inbox *inbox; /* NULL before the first job */
  bool is_released, is_exiting;
};

struct Pool {
  PoolSet *set;
  Link link;
  const WorkerKind *kind;
  PoolCounts counts;
  size_t references; /* the owner, each worker, and `refill` while it is in the post */
  List queue;
  List idle; /* the one that worked last is last, and the first to be used again */
  List busy;
  List leaving; /* those that are worth waiting for */
  Message refill;
  bool is_refilling, is_closed;
  char setting[];
};

static void deliver_job(Message *message) {
  Job *job = CONTAINER_OF(message, Job, completion);
  if (list_is_empty(&job->waiter))
    job_free(job);
  else
    wait_wake_all(&job->waiter, 0);
}

Job *job_new(void) {
  Job *job = malloc(sizeof *job);
  if (job == NULL) return NULL;
  *job = (Job){.completion.deliver = deliver_job};
  list_init(&job->waiter);
  list_init(&job->link);
  return job;
}

void job_free(Job *job) {
  bytes_clear(&job->message);
  free(job->fault);
  free(job);
}

void job_fail(Job *job, const char *format, ...) {
  bytes_clear(&job->message);
  job->has_failed = true;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&job->fault, format, arguments) < 0) job->fault = NULL;
  va_end(arguments);
}

const char *job_fault(const Job *job) {
  return job->fault != NULL ? job->fault : "not enough memory for a worker";
}

static void post_job(PoolSet *set, Job *job) {
  if (!inbox_post(set->inbox, &job->completion)) job_free(job);
}

/* Unlocks the set, and frees it if nothing is left of it. */
static void unlock_set(PoolSet *set) {
  bool is_unused = set->is_released && list_is_empty(&set->pools);
  uv_mutex_unlock(&set->lock);
  if (!is_unused) return;
  if (set->inbox != NULL) inbox_release(set->inbox);
  uv_cond_destroy(&set->departure);
  uv_mutex_destroy(&set->lock);
  free(set);
}

/* Drops a reference to the pool, and unlocks the set. */
static void leave_pool(Pool *pool) {
  PoolSet *set = pool->set;
  if (--pool->references == 0) {
    list_remove(&pool->link);
    free(pool);
  }
  unlock_set(set);
}

static void move_worker(Worker *worker, List *list) {
  list_remove(&worker->link);
  list_append(list, &worker->link);
}

static Job *take_queued(Pool *pool) {
  Job *job = CONTAINER_OF(pool->queue.next, Job, link);
  pool->queue.next = job->link.next;
  pool->queue.next->previous = &pool->queue;
  list_init(&job->link);
  pool->counts.queued--;
  return job;
}

static void assign(Worker *worker, Job *job) {
  worker->job = job;
  job->worker = worker;
  worker->pool->counts.busy++;
  move_worker(worker, &worker->pool->busy);
}

static void unassign(Worker *worker) {
  worker->job->worker = NULL;
  worker->pool->counts.busy--;
}

/* Hands in a job that has run, and returns the next, or NULL when it is time to leave. The worker
 * is idle before the loop hears of the job's end, so that a follow-up finds it. */
static Job *next_job(Worker *worker, Job *ended) {
  Pool *pool = worker->pool;
  uv_mutex_lock(&pool->set->lock);
  if (worker->is_stopped) {
    bool is_unwanted = !pool->set->is_exiting;
    uv_mutex_unlock(&pool->set->lock);
    if (is_unwanted) job_free(ended);
    return NULL;
  }
  unassign(worker);
  worker->job = NULL;
  bool is_idle = list_is_empty(&pool->queue) && !pool->is_closed;
  if (list_is_empty(&pool->queue))
    move_worker(worker, is_idle ? &pool->idle : &pool->leaving);
  else
    assign(worker, take_queued(pool));
  uv_mutex_unlock(&pool->set->lock);
  post_job(pool->set, ended);
  if (is_idle) worker->kind->sleep(worker);
  return worker->job;
}

static void *work(void *argument) {
  Worker *worker = argument;
  Pool *pool = worker->pool;
  worker->kind->sleep(worker);
  for (Job *job = worker->job; job != NULL; job = next_job(worker, job))
    worker->kind->run(worker, job);
  worker->kind->close(worker);
  uv_mutex_lock(&pool->set->lock);
  list_remove(&worker->link);
  free(worker);
  uv_cond_broadcast(&pool->set->departure);
  leave_pool(pool);
  return NULL;
}

static int start_thread(Worker *worker) {
  int error = pthread_sigmask(SIG_SETMASK, NULL, &worker->signals);
  if (error == 0) error = worker->kind->open(worker);
  if (error != 0) return error;
  error = thread_start(&worker->thread, work, worker);
  if (error == 0)
    pthread_detach(worker->thread);
  else
    worker->kind->close(worker);
  return error;
}

/* Adds a sleeping worker to the idle ones. Returns 0 or an errno value. */
static int hire(Pool *pool) {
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

/* Starts queued jobs while there is room. The lock is let go around each wake-up, or the worker
 * might run at once, only to stop at it. */
static void dispatch(Pool *pool) {
  while (!list_is_empty(&pool->queue) && pool->counts.busy < pool->counts.size) {
    Job *job = take_queued(pool);
    int error = list_is_empty(&pool->idle) ? hire(pool) : 0;
    if (error != 0) {
      job_fail(job, "cannot start a worker %s: %s", pool->kind->is_process ? "process" : "thread",
               strerror(error));
      post_job(pool->set, job);
      continue;
    }
    Worker *worker = CONTAINER_OF(pool->idle.previous, Worker, link);
    assign(worker, job);
    uv_mutex_unlock(&pool->set->lock);
    pool->kind->wake(worker);
    uv_mutex_lock(&pool->set->lock);
  }
}

bool pool_submit(Pool *pool, Job *job, Inbox *inbox) {
  PoolSet *set = pool->set;
  uv_mutex_lock(&set->lock);
  bool is_open = !pool->is_closed;
  if (is_open) {
    if (set->inbox == NULL) set->inbox = inbox_retain(inbox);
    job->pool = pool;
    list_append(&pool->queue, &job->link);
    pool->counts.queued++;
    dispatch(pool);
  }
  uv_mutex_unlock(&set->lock);
  return is_open;
}

static void deliver_refill(Message *message) {
  Pool *pool = CONTAINER_OF(message, Pool, refill);
  uv_mutex_lock(&pool->set->lock);
  pool->is_refilling = false;
  dispatch(pool);
  leave_pool(pool);
}

/* A place that cancellation frees is filled only on the next turn: the same cancellation may be on
 * its way to the queued jobs, which must then never start. */
static void refill_later(Pool *pool) {
  if (pool->is_refilling || list_is_empty(&pool->queue)) return;
  pool->is_refilling = inbox_post(pool->set->inbox, &pool->refill);
  if (pool->is_refilling) pool->references++;
}

/* The worker frees its job and leaves, whenever it gets out of that job. */
static void stop_worker(Worker *worker) {
  unassign(worker);
  worker->is_stopped = true;
  list_remove(&worker->link);
  if (worker->kind->is_process) list_append(&worker->pool->leaving, &worker->link);
  worker->kind->stop(worker);
}

void job_cancel(Job *job) {
  Pool *pool = job->pool;
  uv_mutex_lock(&pool->set->lock);
  if (job->worker != NULL) {
    stop_worker(job->worker);
    refill_later(pool);
  } else if (!list_is_empty(&job->link)) {
    list_remove(&job->link);
    pool->counts.queued--;
    job_free(job);
  } /* Otherwise it has ended, and its delivery finds no waiter. */
  uv_mutex_unlock(&pool->set->lock);
}

Pool *pool_open(PoolSet *set, const WorkerKind *kind, size_t size, const char *setting) {
  size_t setting_size = strlen(setting) + 1;
  Pool *pool = malloc(sizeof *pool + setting_size);
  if (pool == NULL) return NULL;
  *pool = (Pool){.set = set, .kind = kind, .counts.size = size, .references = 1};
  pool->refill.deliver = deliver_refill;
  memcpy(pool->setting, setting, setting_size);
  list_init(&pool->queue);
  list_init(&pool->idle);
  list_init(&pool->busy);
  list_init(&pool->leaving);
  uv_mutex_lock(&set->lock);
  list_append(&set->pools, &pool->link);
  uv_mutex_unlock(&set->lock);
  return pool;
}

static void dismiss_idle(Pool *pool) {
  pool->is_closed = true;
  while (!list_is_empty(&pool->idle)) {
    Worker *worker = CONTAINER_OF(pool->idle.next, Worker, link);
    move_worker(worker, &pool->leaving);
    pool->kind->wake(worker);
  }
}

/* False once `deadline` has passed. */
static bool await_departure(PoolSet *set, Nanoseconds deadline) {
  Nanoseconds left = deadline - clock_real();
  return left > 0 && uv_cond_timedwait(&set->departure, &set->lock, (uint64_t)left) == 0;
}

void pool_close(Pool *pool) {
  Nanoseconds deadline = clock_real() + CLOSE_PATIENCE;
  uv_mutex_lock(&pool->set->lock);
  dismiss_idle(pool);
  while (pool->kind->is_process && !list_is_empty(&pool->leaving))
    if (!await_departure(pool->set, deadline)) break;
  uv_mutex_unlock(&pool->set->lock);
}

void pool_release(Pool *pool) {
  uv_mutex_lock(&pool->set->lock);
  dismiss_idle(pool);
  leave_pool(pool);
}

PoolSet *pool_set_open(void) {
  PoolSet *set = calloc(1, sizeof *set);
  if (set == NULL) return NULL;
  list_init(&set->pools);
  if (uv_mutex_init(&set->lock) == 0) {
    if (uv_cond_init(&set->departure) == 0) return set;
    uv_mutex_destroy(&set->lock);
  }
  free(set);
  return NULL;
}

PoolCounts pool_set_count(PoolSet *set, const WorkerKind *kind) {
  PoolCounts sum = {0};
  uv_mutex_lock(&set->lock);
  for (Link *link = set->pools.next; link != &set->pools; link = link->next) {
    const Pool *pool = CONTAINER_OF(link, Pool, link);
    if (pool->kind != kind) continue;
    sum.size += pool->is_closed ? pool->counts.busy : pool->counts.size;
    sum.busy += pool->counts.busy;
    sum.queued += pool->counts.queued;
  }
  uv_mutex_unlock(&set->lock);
  return sum;
}

static bool is_anyone_leaving(const PoolSet *set, bool only_processes) {
  for (Link *link = set->pools.next; link != &set->pools; link = link->next) {
    const Pool *pool = CONTAINER_OF(link, Pool, link);
    if (!list_is_empty(&pool->leaving) && (pool->kind->is_process || !only_processes)) return true;
  }
  return false;
}

static void await_departures(PoolSet *set, bool only_processes) {
  Nanoseconds deadline = clock_real() + EXIT_PATIENCE;
  while (is_anyone_leaving(set, only_processes))
    if (!await_departure(set, deadline)) break;
}

/* Tasks that still wait for a job will never run again. */
static void drop_jobs(Pool *pool) {
  while (!list_is_empty(&pool->queue)) {
    Job *job = take_queued(pool);
    list_remove(&job->waiter);
    job_free(job);
  }
  while (!list_is_empty(&pool->busy)) {
    Worker *worker = CONTAINER_OF(pool->busy.next, Worker, link);
    list_remove(&worker->job->waiter);
    stop_worker(worker);
  }
}

void pool_set_close(PoolSet *set) {
  uv_mutex_lock(&set->lock);
  for (Link *link = set->pools.next; link != &set->pools; link = link->next) {
    dismiss_idle(CONTAINER_OF(link, Pool, link));
    drop_jobs(CONTAINER_OF(link, Pool, link));
  }
  await_departures(set, false);
  set->is_released = true;
  unlock_set(set);
}

/* The loop may be running on another thread, so the jobs stay where their tasks can cancel them. */
void pool_set_exit(PoolSet *set) {
  uv_mutex_lock(&set->lock);
  set->is_exiting = true;
  for (Link *link = set->pools.next; link != &set->pools; link = link->next) {
    Pool *pool = CONTAINER_OF(link, Pool, link);
    if (!pool->kind->is_process) continue;
    dismiss_idle(pool);
    while (!list_is_empty(&pool->busy)) stop_worker(CONTAINER_OF(pool->busy.next, Worker, link));
  }
  await_departures(set, true);
  uv_mutex_unlock(&set->lock);
}

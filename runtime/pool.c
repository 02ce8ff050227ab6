#include "runtime/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/nudge.h"
#include "runtime/wait.h"

/* How long the program's end, and the closing of a pool, wait for workers that are leaving. */
#define EXIT_PATIENCE SECOND
#define CLOSE_PATIENCE (50 * MILLISECOND)

/* The one lock guards the crew, its pools, their workers, and the jobs that they hold. */
struct Crew {
  uv_mutex_t lock;
  uv_cond_t departure;
  List pools;
  Inbox *inbox; /* NULL before the first job */
  bool is_released, is_exiting;
};

struct Pool {
  Crew *crew;
  Link link;
  const WorkerKind *kind;
  PoolCounts counts;
  size_t references; /* the owner, each worker, and `refill` while it is in the post */
  List queue;
  List idle; /* the one that worked last is last, and the first to be used again */
  List busy;
  List leaving; /* those that are worth waiting for */
  Letter refill;
  bool is_refilling, is_closed;
  char setting[];
};

static void deliver_job(Letter *letter) {
  Job *job = CONTAINER_OF(letter, Job, letter);
  if (list_is_empty(&job->waiter))
    job_free(job);
  else
    wait_wake_all(&job->waiter, 0);
}

Job *job_new(void) {
  Job *job = malloc(sizeof *job);
  if (job == NULL) return NULL;
  *job = (Job){.letter.deliver = deliver_job};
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

static void post_job(Crew *crew, Job *job) {
  if (!inbox_post(crew->inbox, &job->letter)) job_free(job);
}

/* Unlocks the crew, and frees it if nothing is left of it. */
static void leave_crew(Crew *crew) {
  bool is_unused = crew->is_released && list_is_empty(&crew->pools);
  uv_mutex_unlock(&crew->lock);
  if (!is_unused) return;
  if (crew->inbox != NULL) inbox_release(crew->inbox);
  uv_cond_destroy(&crew->departure);
  uv_mutex_destroy(&crew->lock);
  free(crew);
}

/* Drops a reference to the pool, and unlocks the crew. */
static void leave_pool(Pool *pool) {
  Crew *crew = pool->crew;
  if (--pool->references == 0) {
    list_remove(&pool->link);
    free(pool);
  }
  leave_crew(crew);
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
  uv_mutex_lock(&pool->crew->lock);
  if (worker->is_stopped) {
    bool is_unwanted = !pool->crew->is_exiting;
    uv_mutex_unlock(&pool->crew->lock);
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
  uv_mutex_unlock(&pool->crew->lock);
  post_job(pool->crew, ended);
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
  uv_mutex_lock(&pool->crew->lock);
  list_remove(&worker->link);
  free(worker);
  uv_cond_broadcast(&pool->crew->departure);
  leave_pool(pool);
  return NULL;
}

static int start_thread(Worker *worker) {
  int error = pthread_sigmask(SIG_SETMASK, NULL, &worker->signals);
  if (error == 0) error = worker->kind->open(worker);
  if (error != 0) return error;
  error = nudge_start_thread(&worker->thread, work, worker);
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
      post_job(pool->crew, job);
      continue;
    }
    Worker *worker = CONTAINER_OF(pool->idle.previous, Worker, link);
    assign(worker, job);
    uv_mutex_unlock(&pool->crew->lock);
    pool->kind->wake(worker);
    uv_mutex_lock(&pool->crew->lock);
  }
}

bool pool_submit(Pool *pool, Job *job, Inbox *inbox) {
  Crew *crew = pool->crew;
  uv_mutex_lock(&crew->lock);
  bool is_open = !pool->is_closed;
  if (is_open) {
    if (crew->inbox == NULL) crew->inbox = inbox_retain(inbox);
    job->pool = pool;
    list_append(&pool->queue, &job->link);
    pool->counts.queued++;
    dispatch(pool);
  }
  uv_mutex_unlock(&crew->lock);
  return is_open;
}

static void deliver_refill(Letter *letter) {
  Pool *pool = CONTAINER_OF(letter, Pool, refill);
  uv_mutex_lock(&pool->crew->lock);
  pool->is_refilling = false;
  dispatch(pool);
  leave_pool(pool);
}

/* A place that cancellation frees is filled only on the next turn: the same cancellation may be on
 * its way to the queued jobs, which must then never start. */
static void refill_later(Pool *pool) {
  if (pool->is_refilling || list_is_empty(&pool->queue)) return;
  pool->is_refilling = inbox_post(pool->crew->inbox, &pool->refill);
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
  uv_mutex_lock(&pool->crew->lock);
  if (job->worker != NULL) {
    stop_worker(job->worker);
    refill_later(pool);
  } else if (!list_is_empty(&job->link)) {
    list_remove(&job->link);
    pool->counts.queued--;
    job_free(job);
  } /* Otherwise it has ended, and its delivery finds no waiter. */
  uv_mutex_unlock(&pool->crew->lock);
}

Pool *pool_open(Crew *crew, const WorkerKind *kind, size_t size, const char *setting) {
  size_t setting_size = strlen(setting) + 1;
  Pool *pool = malloc(sizeof *pool + setting_size);
  if (pool == NULL) return NULL;
  *pool = (Pool){.crew = crew, .kind = kind, .counts.size = size, .references = 1};
  pool->refill.deliver = deliver_refill;
  memcpy(pool->setting, setting, setting_size);
  list_init(&pool->queue);
  list_init(&pool->idle);
  list_init(&pool->busy);
  list_init(&pool->leaving);
  uv_mutex_lock(&crew->lock);
  list_append(&crew->pools, &pool->link);
  uv_mutex_unlock(&crew->lock);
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
static bool await_departure(Crew *crew, Nanoseconds deadline) {
  Nanoseconds left = deadline - clock_real();
  return left > 0 && uv_cond_timedwait(&crew->departure, &crew->lock, (uint64_t)left) == 0;
}

void pool_close(Pool *pool) {
  Nanoseconds deadline = clock_real() + CLOSE_PATIENCE;
  uv_mutex_lock(&pool->crew->lock);
  dismiss_idle(pool);
  while (pool->kind->is_process && !list_is_empty(&pool->leaving))
    if (!await_departure(pool->crew, deadline)) break;
  uv_mutex_unlock(&pool->crew->lock);
}

void pool_release(Pool *pool) {
  uv_mutex_lock(&pool->crew->lock);
  dismiss_idle(pool);
  leave_pool(pool);
}

Crew *crew_open(void) {
  Crew *crew = calloc(1, sizeof *crew);
  if (crew == NULL) return NULL;
  list_init(&crew->pools);
  if (uv_mutex_init(&crew->lock) == 0) {
    if (uv_cond_init(&crew->departure) == 0) return crew;
    uv_mutex_destroy(&crew->lock);
  }
  free(crew);
  return NULL;
}

PoolCounts crew_count(Crew *crew, const WorkerKind *kind) {
  PoolCounts sum = {0};
  uv_mutex_lock(&crew->lock);
  for (Link *link = crew->pools.next; link != &crew->pools; link = link->next) {
    const Pool *pool = CONTAINER_OF(link, Pool, link);
    if (pool->kind != kind) continue;
    sum.size += pool->is_closed ? pool->counts.busy : pool->counts.size;
    sum.busy += pool->counts.busy;
    sum.queued += pool->counts.queued;
  }
  uv_mutex_unlock(&crew->lock);
  return sum;
}

static bool is_anyone_leaving(const Crew *crew, bool only_processes) {
  for (Link *link = crew->pools.next; link != &crew->pools; link = link->next) {
    const Pool *pool = CONTAINER_OF(link, Pool, link);
    if (!list_is_empty(&pool->leaving) && (pool->kind->is_process || !only_processes)) return true;
  }
  return false;
}

static void await_departures(Crew *crew, bool only_processes) {
  Nanoseconds deadline = clock_real() + EXIT_PATIENCE;
  while (is_anyone_leaving(crew, only_processes))
    if (!await_departure(crew, deadline)) break;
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

void crew_close(Crew *crew) {
  uv_mutex_lock(&crew->lock);
  for (Link *link = crew->pools.next; link != &crew->pools; link = link->next) {
    dismiss_idle(CONTAINER_OF(link, Pool, link));
    drop_jobs(CONTAINER_OF(link, Pool, link));
  }
  await_departures(crew, false);
  crew->is_released = true;
  leave_crew(crew);
}

/* The loop may be running on another thread, so the jobs stay where their tasks can cancel them. */
void crew_exit(Crew *crew) {
  uv_mutex_lock(&crew->lock);
  crew->is_exiting = true;
  for (Link *link = crew->pools.next; link != &crew->pools; link = link->next) {
    Pool *pool = CONTAINER_OF(link, Pool, link);
    if (!pool->kind->is_process) continue;
    dismiss_idle(pool);
    while (!list_is_empty(&pool->busy)) stop_worker(CONTAINER_OF(pool->busy.next, Worker, link));
  }
  await_departures(crew, true);
  uv_mutex_unlock(&crew->lock);
}

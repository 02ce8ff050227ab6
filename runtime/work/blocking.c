#include "runtime/work/blocking.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/base/spin_wait.h"

enum { FILE_THREADS = 4, MOST_FILE_THREADS = 1024, LOOKUP_THREADS = 8 };

typedef struct BlockingWorker {
  Worker worker;
  uv_sem_t wakeup;
  SpinWait spin;
} BlockingWorker;

static int open_worker(Worker *worker) {
  return -uv_sem_init(&((BlockingWorker *)worker)->wakeup, 0);
}

static void run_job(Worker *worker, Job *job) {
  (void)worker;
  ((BlockingJob *)job)->run(&job->operation);
}

static bool is_woken(void *wakeup) { return uv_sem_trywait(wakeup) == 0; }

static void sleep_worker(Worker *worker) {
  BlockingWorker *self = (BlockingWorker *)worker;
  if (!spin_wait(&self->spin, is_woken, &self->wakeup, NEVER)) uv_sem_wait(&self->wakeup);
}

static void wake_worker(Worker *worker) { uv_sem_post(&((BlockingWorker *)worker)->wakeup); }

static void close_worker(Worker *worker) { uv_sem_destroy(&((BlockingWorker *)worker)->wakeup); }

static const WorkerKind worker_kind = {.size = sizeof(BlockingWorker),
                                       .open = open_worker,
                                       .run = run_job,
                                       .sleep = sleep_worker,
                                       .wake = wake_worker,
                                       .close = close_worker};

/* The pools of one Lua state, in its registry. */
typedef struct BlockingPools {
  Loop *loop;
  PoolSet set;
  Pool *pools[BLOCKING_POOLS]; /* NULL before their first job */
  bool is_closed;
} BlockingPools;

static const char pools_key = 0;

static int close_pools(lua_State *L) {
  BlockingPools *self = lua_touserdata(L, 1);
  self->is_closed = true;
  if (!self->loop->is_abandoned) pool_set_finish(&self->set);
  pool_set_close(&self->set);
  for (int pool = 0; pool < BLOCKING_POOLS; pool++) {
    if (self->pools[pool] != NULL) pool_release(self->pools[pool]);
    self->pools[pool] = NULL;
  }
  return 0;
}

void blocking_open(lua_State *L, Loop *loop) {
  BlockingPools *self = lua_newuserdatauv(L, sizeof *self, 0);
  *self = (BlockingPools){.loop = loop};
  list_init(&self->set);
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, close_pools);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &pools_key);
}

static size_t size_of(BlockingPool pool) {
  if (pool == BLOCKING_LOOKUPS) return LOOKUP_THREADS;
  const char *setting = getenv("UV_THREADPOOL_SIZE");
  long size = setting != NULL ? strtol(setting, NULL, 10) : 0;
  return size < 1 ? FILE_THREADS : size < MOST_FILE_THREADS ? (size_t)size : MOST_FILE_THREADS;
}

void blocking_submit(Loop *loop, BlockingPool pool, BlockingJob *job, void (*run)(Operation *)) {
  lua_State *L = loop_scratch(loop);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &pools_key);
  BlockingPools *self = lua_touserdata(L, -1);
  lua_pop(L, 1);
  job->run = run;
  if (self->pools[pool] == NULL && !self->is_closed)
    self->pools[pool] = pool_open(&self->set, &worker_kind, size_of(pool), "");
  if (self->pools[pool] != NULL) {
    pool_submit(self->pools[pool], &job->job);
    return;
  }
  job->job.error = self->is_closed ? ECANCELED : ENOMEM;
  job->job.pool = NULL;
  operation_start(&job->operation);
  operation_complete(&job->operation);
}

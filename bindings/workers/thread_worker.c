#include "bindings/workers/thread_worker.h"

#include <stdio_ext.h>
#include <stdlib.h>

#include "bindings/workers/codec/codec.h"
#include "bindings/workers/executor.h"
#include "bindings/workers/jobs.h"
#include "runtime/base/spin_wait.h"
#include "runtime/base/traceback.h"
#include "runtime/platform/thread.h"
#include "runtime/scheduler/hook.h"

typedef struct ThreadWorker {
  Worker worker;
  Executor executor;
  uv_sem_t wakeup;
  InterruptTarget target;
  HookClient stopper;
  atomic_bool must_stop;
  SpinWait spin;
} ThreadWorker;

/* It runs at every instruction from now on, so a `pcall` only passes the error to the next.
 *
 * Lua calls no hook in code that an error from a hook leads to, which could therefore run for ever.
 * So the error is that for memory, which calls no message handler; and a coroutine yields instead,
 * which calls no `<close>` handler. */
static void stop_job(HookClient *client, lua_State *L, lua_Debug *event) {
  (void)event;
  CONTAINER_OF(client, ThreadWorker, stopper)->executor.is_stopping = true;
  if (!lua_isyieldable(L)) raise_out_of_memory(L);
  lua_yield(L, 0);
}

static void on_interrupt(InterruptTarget *target) {
  ThreadWorker *self = CONTAINER_OF(target, ThreadWorker, target);
  if (self->must_stop) hook_want(self->executor.loop, &self->stopper, LUA_MASKCOUNT);
}

void thread_workers_allow_exit(void) { __fsetlocking(stdin, FSETLOCKING_BYCALLER); }

/* Should this fail, C's `exit` may wait for a job's input. */
static void arrange_exit(void) { (void)atexit(thread_workers_allow_exit); }

static int open_worker(Worker *worker) {
  static uv_once_t once = UV_ONCE_INIT;
  uv_once(&once, arrange_exit);
  ThreadWorker *self = (ThreadWorker *)worker;
  self->target.receive = on_interrupt;
  self->stopper.run = stop_job;
  self->spin.skips_left = 1; /* its first job is on the way already */
  return -uv_sem_init(&self->wakeup, 0);
}

/* Programs that a job starts inherit the thread's signal mask, so it has to be the usual one. */
static bool begin_work(ThreadWorker *self) {
  if (!executor_open(&self->executor, CODEC_SAME_PROCESS)) return false;
  hook_add(self->executor.loop, &self->stopper);
  (void)pthread_sigmask(SIG_SETMASK, &self->worker.signals, NULL); /* the mask is a valid one */
  if (thread_accept_interrupts(&self->target) == 0) return true;
  executor_close(&self->executor);
  return false;
}

static void run_job(Worker *worker, Job *pooled) {
  LuaJob *job = (LuaJob *)pooled;
  ThreadWorker *self = (ThreadWorker *)worker;
  if (self->executor.L == NULL && !begin_work(self))
    pooled->error = ENOMEM;
  else if (self->must_stop)
    bytes_clear(&job->message);
  else
    executor_run(&self->executor, &job->message);
}

static bool is_woken(void *wakeup) { return uv_sem_trywait(wakeup) == 0; }

static void sleep_worker(Worker *worker) {
  ThreadWorker *self = (ThreadWorker *)worker;
  executor_tidy(&self->executor);
  if (!spin_wait(&self->spin, is_woken, &self->wakeup, NEVER)) uv_sem_wait(&self->wakeup);
}

static void wake_worker(Worker *worker) { uv_sem_post(&((ThreadWorker *)worker)->wakeup); }

static void stop_worker(Worker *worker) {
  ((ThreadWorker *)worker)->must_stop = true;
  thread_interrupt(worker->thread);
}

static void close_worker(Worker *worker) {
  ThreadWorker *self = (ThreadWorker *)worker;
  thread_refuse_interrupts(&self->target);
  executor_close(&self->executor);
  uv_sem_destroy(&self->wakeup);
}

const WorkerKind thread_worker_kind = {.size = sizeof(ThreadWorker),
                                       .open = open_worker,
                                       .run = run_job,
                                       .sleep = sleep_worker,
                                       .wake = wake_worker,
                                       .stop = stop_worker,
                                       .close = close_worker};

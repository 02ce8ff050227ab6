#include "bindings/workers/jobs.h"

#include <stdio.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/workers/codec/codec.h"
#include "bindings/workers/executor.h"
#include "bindings/workers/job_context.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/wait.h"

static int open_reply(lua_State *L) {
  const Job *job = lua_touserdata(L, 1);
  if (job->has_failed) error_object_raise(L, "worker", "%s", job_fault(job));
  if (job->message.size == 0) error_object_raise(L, "worker", "not enough memory in a worker");
  CodecInput input = codec_input(&job->message);
  return codec_decode(L, &input);
}

static int finish_job(lua_State *L, Task *task) {
  Job *job = wait_subject(task);
  int verdict = lua_gettop(L) + 1;
  lua_pushcfunction(L, open_reply);
  lua_pushlightuserdata(L, job);
  int status = lua_pcall(L, 1, LUA_MULTRET, 0);
  job_free(job);
  if (status != LUA_OK) return lua_error(L);
  if (lua_tointeger(L, verdict) == VERDICT_RETURNED) return lua_gettop(L) - verdict;
  if (lua_tointeger(L, verdict) == VERDICT_REFUSED)
    raise_misuse(L, "the job of '%s' ended with a %s", function_name(L), lua_tostring(L, -1));
  failure_push_remote(L);
  failure_raise(L);
}

static void cancel_job(Clause *clause) { job_cancel(clause->subject); }

static const WaitKind thread_wait = {.name = "a job in a thread",
                                     .source = SOURCE_WORK,
                                     .hands_over = true,
                                     .finish = finish_job,
                                     .undo = cancel_job};

static const WaitKind process_wait = {.name = "a job in a process",
                                      .source = SOURCE_WORK,
                                      .hands_over = true,
                                      .finish = finish_job,
                                      .undo = cancel_job};

/* Pops the values from `first` on, and returns them as a job. */
static Job *make_job(lua_State *L, Loop *loop, int first) {
  int count = lua_gettop(L) - first + 1;
  job_context_prepare(L);
  Job *job = job_new();
  if (job == NULL) raise_out_of_memory(L);
  if (!job_context_write(L, loop, &job->message)) {
    job_free(job);
    raise_out_of_memory(L);
  }
  int result = codec_encode(L, count, &job->message);
  if (result == CODEC_OK) return job;
  job_free(job);
  if (result == CODEC_FAILED) lua_error(L);
  argument_error(L, first + result - 1, "%s", lua_tostring(L, -1));
}

int jobs_run(lua_State *L, Task *task, Pool *pool, const WorkerKind *kind, int first) {
  Job *job = make_job(L, task->loop, first);
  /* What was written before the job should come out before what the job writes. */
  if (kind->is_process) (void)fflush(stdout);
  if (!pool_submit(pool, job, loop_inbox(task->loop))) {
    job_free(job);
    error_object_raise(L, "closed", "the pool is closed");
  }
  return wait_on(L, task, &job->waiter, kind->is_process ? &process_wait : &thread_wait, job);
}

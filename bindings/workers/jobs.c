#include "bindings/workers/jobs.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/workers/codec/codec.h"
#include "bindings/workers/executor.h"
#include "bindings/workers/job_context.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/wait.h"

void job_fail(LuaJob *job, const char *format, ...) {
  bytes_clear(&job->message);
  job->has_failed = true;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&job->fault, format, arguments) < 0) job->fault = NULL;
  va_end(arguments);
}

static void release_job(Operation *operation) {
  LuaJob *job = (LuaJob *)operation;
  bytes_clear(&job->message);
  free(job->fault);
}

static const OperationKind process_job;

static JobEnding ending_of(const LuaJob *job) { return (JobEnding)job->message.data[0]; }

static _Noreturn void raise_start_failure(lua_State *L, const LuaJob *job) {
  int error = job->job.error;
  const char *reason = error == ENOENT   ? "neither lull nor lua5.4 is on the PATH"
                       : error == ENOMEM ? "not enough memory"
                                         : strerror(error);
  error_object_push(L, "worker", "cannot start a worker %s: %s",
                    job->job.operation.kind == &process_job ? "process" : "thread", reason);
  lua_pushstring(L, strerrorname_np(error));
  lua_setfield(L, -2, "code");
  lua_error(L);
  __builtin_unreachable();
}

/* Pushes the values of the reply and returns their count, or raises why there is none. */
static int open_reply(lua_State *L, LuaJob *job) {
  if (job->job.error != 0) raise_start_failure(L, job);
  if (job->has_failed)
    error_object_raise(L, "worker", "%s",
                       job->fault != NULL ? job->fault : "not enough memory for a worker");
  if (job->message.size == 0) error_object_raise(L, "worker", "not enough memory in a worker");
  CodecInput input = codec_input(&job->message);
  input.next++;
  return codec_decode(L, &input);
}

static int finish_job(lua_State *L, Operation *operation) {
  LuaJob *job = (LuaJob *)operation;
  int count = open_reply(L, job);
  JobEnding ending = ending_of(job);
  bytes_clear(&job->message);
  if (ending == JOB_RETURNED) return count;
  if (ending != JOB_RAISED)
    raise_misuse(L, "the job of '%s' ended with a %s", function_name(L), lua_tostring(L, -1));
  failure_push_remote(L);
  failure_raise(L);
}

/* Whether the job has failed by itself, rather than by being cancelled. */
static bool has_own_failure(const LuaJob *job) {
  if (job->job.error != 0) return job->job.error != ECANCELED;
  if (job->message.size == 0) return job->has_failed;
  return ending_of(job) == JOB_RAISED || ending_of(job) == JOB_BAD_ERROR;
}

static int push_failure(lua_State *L) {
  LuaJob *job = lua_touserdata(L, 1);
  open_reply(L, job);
  if (ending_of(job) == JOB_RAISED) failure_push_remote(L);
  return 1;
}

static int print_failure(lua_State *L) {
  lua_pushcfunction(L, push_failure);
  lua_pushvalue(L, 1);
  (void)lua_pcall(L, 1, 1, 0); /* why there is no reply is the failure, too */
  failure_print(L, -1, "raised by a worker's job that had been cancelled");
  return 0;
}

static void report_if_abandoned(Operation *operation) {
  LuaJob *job = (LuaJob *)operation;
  if (!atomic_load(&operation->is_cancelled) || !has_own_failure(job)) return;
  lua_State *L = loop_scratch(job->loop);
  lua_pushcfunction(L, print_failure);
  lua_pushlightuserdata(L, job);
  if (lua_pcall(L, 1, 0, 0) != LUA_OK) lua_pop(L, 1); /* the inner calls are all protected */
}

static void describe_job(const Clause *clause, WaitFacts *facts) {
  if (job_is_shut_out(clause->subject))
    facts->obstacle = "the pool's threads are all held by cancelled jobs that are stuck in C";
}

#define JOB_KIND(what)                                                                             \
  {                                                                                                \
    .wait = {OPERATION_WAIT_FIELDS(what), .describe = describe_job}, .finish = finish_job,         \
    .cancel = job_cancel, .completed = report_if_abandoned, .release = release_job                 \
  }

static const OperationKind thread_job = JOB_KIND("a job in a thread");
static const OperationKind process_job = JOB_KIND("a job in a process");

/* Pops the values from `first` on into the job's request. */
static void write_request(lua_State *L, LuaJob *job, int first, int flags) {
  int count = lua_gettop(L) - first + 1;
  job_context_prepare(L);
  if (!job_context_write(L, job->loop, &job->message)) raise_out_of_memory(L);
  int result = codec_encode(L, count, flags, &job->message);
  if (result == CODEC_OK) return;
  bytes_clear(&job->message);
  if (result == CODEC_FAILED) lua_error(L);
  argument_error(L, first + result - 1, "%s", lua_tostring(L, -1));
}

int jobs_run(lua_State *L, Task *task, Pool *pool, const WorkerKind *kind, int first) {
  const OperationKind *operation = kind->is_process ? &process_job : &thread_job;
  LuaJob *job = operation_for_task(L, task, operation, sizeof *job);
  job->loop = task->loop;
  write_request(L, job, first, kind->is_process ? 0 : CODEC_SAME_PROCESS);
  if (pool_is_closed(pool)) error_object_raise(L, "closed", "the pool is closed");
  /* What was written before the job should come out before what the job writes. */
  if (kind->is_process) (void)fflush(stdout);
  pool_submit(pool, &job->job);
  return operation_wait(L, task, &job->job.operation);
}

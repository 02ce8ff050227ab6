#include "bindings/workers/jobs.h"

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

static int finish_job(lua_State *L, LuaJob *job, const char *worker) {
  if (job->job.error != 0)
    error_object_raise(L, "worker", "cannot start a worker %s: %s", worker,
                       strerror(job->job.error));
  if (job->has_failed)
    error_object_raise(L, "worker", "%s",
                       job->fault != NULL ? job->fault : "not enough memory for a worker");
  if (job->message.size == 0) error_object_raise(L, "worker", "not enough memory in a worker");
  int ending = lua_gettop(L) + 1;
  CodecInput input = codec_input(&job->message);
  codec_decode(L, &input);
  bytes_clear(&job->message);
  if (lua_tointeger(L, ending) == JOB_RETURNED) return lua_gettop(L) - ending;
  if (lua_tointeger(L, ending) == JOB_REFUSED)
    raise_misuse(L, "the job of '%s' ended with a %s", function_name(L), lua_tostring(L, -1));
  failure_push_remote(L);
  failure_raise(L);
}

static int finish_in_thread(lua_State *L, Operation *operation) {
  return finish_job(L, (LuaJob *)operation, "thread");
}

static int finish_in_process(lua_State *L, Operation *operation) {
  return finish_job(L, (LuaJob *)operation, "process");
}

static const OperationKind thread_job = {.wait = OPERATION_WAIT("a job in a thread"),
                                         .finish = finish_in_thread,
                                         .cancel = job_cancel,
                                         .release = release_job};

static const OperationKind process_job = {.wait = OPERATION_WAIT("a job in a process"),
                                          .finish = finish_in_process,
                                          .cancel = job_cancel,
                                          .release = release_job};

/* Pops the values from `first` on into the job's request. */
static void write_request(lua_State *L, Loop *loop, LuaJob *job, int first) {
  int count = lua_gettop(L) - first + 1;
  job_context_prepare(L);
  if (!job_context_write(L, loop, &job->message)) raise_out_of_memory(L);
  int result = codec_encode(L, count, &job->message);
  if (result == CODEC_OK) return;
  bytes_clear(&job->message);
  if (result == CODEC_FAILED) lua_error(L);
  argument_error(L, first + result - 1, "%s", lua_tostring(L, -1));
}

int jobs_run(lua_State *L, Task *task, Pool *pool, const WorkerKind *kind, int first) {
  const OperationKind *operation = kind->is_process ? &process_job : &thread_job;
  LuaJob *job = operation_for_task(L, task, operation, sizeof *job);
  write_request(L, task->loop, job, first);
  if (pool_is_closed(pool)) error_object_raise(L, "closed", "the pool is closed");
  /* What was written before the job should come out before what the job writes. */
  if (kind->is_process) (void)fflush(stdout);
  pool_submit(pool, &job->job);
  return operation_wait(L, task, &job->job.operation);
}

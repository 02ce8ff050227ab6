#include "bindings/workers/process_worker.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bindings/workers/channel.h"
#include "bindings/workers/jobs.h"
#include "bindings/workers/worker_program.h"

/* How long a process that has no more jobs may take over its finalizers. */
#define CLOSING_MILLISECONDS 500

#define NO_STATUS (-1)

typedef struct ProcessWorker {
  Worker worker;
  int wakeup[2];   /* a pipe */
  int socket;      /* open while there is a process */
  uv_mutex_t lock; /* guards the rest, so that a pid is never signalled after it was reaped */
  pid_t pid;       /* or 0 */
  atomic_bool must_stop;
} ProcessWorker;

static int open_worker(Worker *worker) {
  ProcessWorker *self = (ProcessWorker *)worker;
  int error = -uv_mutex_init(&self->lock);
  if (error != 0 || pipe2(self->wakeup, O_CLOEXEC) == 0) return error;
  error = errno;
  uv_mutex_destroy(&self->lock);
  return error;
}

/* Returns 0 or an errno value. */
static int start_process(ProcessWorker *self) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return errno;
  pid_t pid = 0;
  int error = worker_program_start(self->worker.setting, ends[1], &pid);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    return error;
  }
  self->socket = ends[0];
  uv_mutex_lock(&self->lock);
  self->pid = pid;
  if (self->must_stop) kill(-pid, SIGKILL);
  uv_mutex_unlock(&self->lock);
  return 0;
}

/* Kills the process's group and reaps the process. One that was already ending keeps its own
 * status. There is none if the program ignores SIGCHLD. */
static int end_process(ProcessWorker *self) {
  uv_mutex_lock(&self->lock);
  pid_t pid = self->pid;
  self->pid = 0;
  uv_mutex_unlock(&self->lock);
  kill(-pid, SIGKILL);
  int status = NO_STATUS;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
  close(self->socket);
  return status;
}

static void fail_for_death(LuaJob *job, pid_t pid, int status) {
  if (status == NO_STATUS)
    job_fail(job, "worker process %d died", pid);
  else if (WIFSIGNALED(status))
    job_fail(job, "worker process %d was killed by signal %d (%s)", pid, WTERMSIG(status),
             strsignal(WTERMSIG(status)));
  else
    job_fail(job, "worker process %d exited with status %d", pid, WEXITSTATUS(status));
}

static int exchange(const ProcessWorker *self, LuaJob *job) {
  int error = channel_send(&job->message, self->socket);
  return error != 0 ? error : channel_receive(&job->message, self->socket);
}

static void run_job(Worker *worker, Job *pooled) {
  LuaJob *job = (LuaJob *)pooled;
  ProcessWorker *self = (ProcessWorker *)worker;
  int error = self->pid != 0 ? exchange(self, job) : EPIPE;
  /* These two mean that no process has read the request: a death before a job is not its failure.
   */
  if (error == EPIPE || error == ECONNRESET) {
    if (self->pid != 0) end_process(self);
    pooled->error = start_process(self);
    if (pooled->error != 0) return;
    error = exchange(self, job);
  }
  if (error == 0) return;
  pid_t pid = self->pid;
  int status = end_process(self);
  if (self->must_stop && (status == NO_STATUS || WTERMSIG(status) == SIGKILL))
    bytes_clear(&job->message);
  else if (error == ENOMEM)
    job_fail(job, "not enough memory for the reply of worker process %d", pid);
  else
    fail_for_death(job, pid, status);
}

/* A process that dies while idle is reaped at once. */
static void sleep_worker(Worker *worker) {
  ProcessWorker *self = (ProcessWorker *)worker;
  struct pollfd watched[] = {{.fd = self->wakeup[0], .events = POLLIN}, {.fd = self->socket}};
  while (self->pid != 0 && watched[0].revents == 0)
    if (poll(watched, 2, -1) > 0 && watched[1].revents != 0) end_process(self);
  char byte = 0;
  while (read(self->wakeup[0], &byte, 1) < 0 && errno == EINTR) continue;
}

/* The pipe is empty, so the write can neither block nor fail. */
static void wake_worker(Worker *worker) {
  while (write(((ProcessWorker *)worker)->wakeup[1], "", 1) < 0 && errno == EINTR) continue;
}

static void stop_worker(Worker *worker) {
  ProcessWorker *self = (ProcessWorker *)worker;
  uv_mutex_lock(&self->lock);
  self->must_stop = true;
  if (self->pid != 0) kill(-self->pid, SIGKILL);
  uv_mutex_unlock(&self->lock);
}

static void close_worker(Worker *worker) {
  ProcessWorker *self = (ProcessWorker *)worker;
  if (self->pid != 0) {
    if (shutdown(self->socket, SHUT_WR) == 0)
      (void)poll(&(struct pollfd){.fd = self->socket}, 1, CLOSING_MILLISECONDS);
    end_process(self);
  }
  close(self->wakeup[0]);
  close(self->wakeup[1]);
  uv_mutex_destroy(&self->lock);
}

const WorkerKind process_worker_kind = {.size = sizeof(ProcessWorker),
                                        .is_process = true,
                                        .open = open_worker,
                                        .run = run_job,
                                        .sleep = sleep_worker,
                                        .wake = wake_worker,
                                        .stop = stop_worker,
                                        .close = close_worker};

#include "runtime/search/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/base/text.h"
#include "runtime/work/pool.h"

#define POLL_MILLISECONDS 20

static Trial *own_trial;

Trial *trial_new(void) {
  Trial *trial =
      mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED ? trial : NULL;
}

void trial_free(Trial *trial) {
  if (trial != NULL) munmap(trial, sizeof *trial);
}

bool trial_is_this_process(void) { return own_trial != NULL; }

void trial_note_failure(const char *message) {
  size_t size = sizeof own_trial->failure;
  text_fit(own_trial->failure, size, (int)size, message, strcspn(message, "\n"));
}

/* Input that is no file cannot be read a second time, and is not the trial's to take. */
static bool silence(void) {
  int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  bool keeps_input = !isatty(STDIN_FILENO) && lseek(STDIN_FILENO, 0, SEEK_CUR) >= 0;
  return nothing >= 0 && (keeps_input || dup2(nothing, STDIN_FILENO) >= 0) &&
         dup2(nothing, STDOUT_FILENO) >= 0 && dup2(nothing, STDERR_FILENO) >= 0;
}

/* The alarm ends a trial that hangs after its parent has been killed. */
static _Noreturn void be_the_trial(Trial *trial, Subject *subject, const char *choices,
                                   Nanoseconds patience) {
  own_trial = trial;
  choices_log_to(&trial->log);
  alarm((unsigned)(patience / SECOND) + 2);
  bool is_ready = setpgid(0, 0) == 0 && setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0;
  _exit(is_ready && silence() ? subject->run(subject, choices) : EXIT_SUCCESS);
}

/* Only the trial has the other end of the pipe, which therefore closes as it exits. */
static bool await_end(int pipe_end, Subject *subject, Nanoseconds deadline) {
  while (poll(&(struct pollfd){.fd = pipe_end}, 1, POLL_MILLISECONDS) != 1) {
    if (clock_real() >= deadline) return false;
    if (subject->is_interrupted != NULL && subject->is_interrupted(subject)) return false;
  }
  return true;
}

bool trial_run(Trial *trial, Subject *subject, const char *choices, Nanoseconds patience) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  trial->status = 0;
  trial->failure[0] = '\0';
  trial->log.count = 0;
  off_t input = lseek(STDIN_FILENO, 0, SEEK_CUR);
  (void)fflush(NULL); /* or the trial would write it too */
  pid_t child = pools_fork();
  if (child == 0) be_the_trial(trial, subject, choices, patience);
  close(ends[1]);
  bool has_ended = child > 0 && await_end(ends[0], subject, clock_real() + patience);
  close(ends[0]);
  if (child < 0) return false;
  kill(-child, SIGKILL); /* and so whatever it has started */
  if (!has_ended) kill(child, SIGKILL);
  while (waitpid(child, &trial->status, 0) < 0 && errno == EINTR) continue;
  if (input >= 0) lseek(STDIN_FILENO, input, SEEK_SET);
  return has_ended;
}

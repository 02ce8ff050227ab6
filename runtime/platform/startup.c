#include "runtime/platform/startup.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Any program that shares a pipe or terminal can make it non-blocking, at any time, and stdio then
 * drops what does not fit. Clearing the flag would harm that program. So stdio is given a write
 * function that waits. */
static ssize_t write_waiting(void *cookie, const char *data, size_t size) {
  struct pollfd output = {.fd = *(int *)cookie, .events = POLLOUT};
  size_t done = 0;
  while (done < size) {
    ssize_t count = write(output.fd, data + done, size - done);
    if (count >= 0)
      done += (size_t)count;
    else if (errno == EAGAIN)
      (void)poll(&output, 1, -1); /* the next write tells how it went */
    else if (errno != EINTR)
      break;
  }
  return (ssize_t)done;
}

static int seek_descriptor(void *cookie, off64_t *offset, int whence) {
  *offset = lseek64(*(int *)cookie, *offset, whence);
  return *offset < 0 ? -1 : 0;
}

static int close_descriptor(void *cookie) { return close(*(int *)cookie); }

/* A regular file always has room. Setting glibc's field keeps `fileno` working. */
static void make_waiting(FILE **stream, int *descriptor, int buffering) {
  static const cookie_io_functions_t functions = {
      .write = write_waiting, .seek = seek_descriptor, .close = close_descriptor};
  struct stat status;
  if (fstat(*descriptor, &status) != 0 || S_ISREG(status.st_mode)) return;
  FILE *waiting = fopencookie(descriptor, "w", functions);
  if (waiting == NULL) return;
  waiting->_fileno = *descriptor;
  (void)setvbuf(waiting, NULL, buffering, 0); /* the mode is a valid one */
  *stream = waiting;
}

void startup_normalize(void) {
  static int output = STDOUT_FILENO, errors = STDERR_FILENO;
  sigset_t none;
  sigemptyset(&none);
  (void)sigprocmask(SIG_SETMASK, &none, NULL); /* the arguments of both are valid */
  (void)signal(SIGCHLD, SIG_DFL);
  make_waiting(&stdout, &output, isatty(output) ? _IOLBF : _IOFBF);
  make_waiting(&stderr, &errors, _IONBF);
}

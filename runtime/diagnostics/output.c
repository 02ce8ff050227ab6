#include "runtime/diagnostics/output.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* Returns 0 or an errno value. */
static int write_all(int file, const char *bytes, size_t size) {
  while (size > 0) {
    ssize_t count = TEMP_FAILURE_RETRY(write(file, bytes, size));
    if (count < 0) return errno;
    bytes += count;
    size -= (size_t)count;
  }
  return 0;
}

/* The two signals go to the thread that wrote, so it can block them and take them back. */
bool output_write(int file, const char *bytes, size_t size) {
  sigset_t fatal, former;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGXFSZ);
  sigaddset(&fatal, SIGPIPE);
  (void)pthread_sigmask(SIG_BLOCK, &fatal, &former); /* its arguments are valid */
  int error = write_all(file, bytes, size);
  if (error == EFBIG || error == EPIPE)
    (void)sigtimedwait(&fatal, NULL, &(struct timespec){0, 0}); /* there may be none */
  (void)pthread_sigmask(SIG_SETMASK, &former, NULL);
  errno = error;
  return error == 0;
}

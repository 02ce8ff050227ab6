#include "bindings/cli/output_redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* One read empties a pipe of the usual size. */
#define CHUNK_SIZE 65536
#define MOST_CHUNKS 64
#define REST_OF_LINE_MILLISECONDS 20

static bool is_same_terminal(int one, int other) {
  struct stat first, second;
  return isatty(other) && fstat(one, &first) == 0 && fstat(other, &second) == 0 &&
         first.st_rdev == second.st_rdev;
}

bool redirect_open(OutputRedirect *redirect, int terminal) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  *redirect = (OutputRedirect){.source = ends[0], .sink = ends[1]};
  redirect->terminal = fcntl(terminal, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (redirect->terminal < 0 || fcntl(redirect->source, F_SETFL, O_NONBLOCK) != 0) {
    int error = errno;
    redirect_close(redirect);
    errno = error;
    return false;
  }
  redirect->diverts[STDOUT_FILENO] = is_same_terminal(terminal, STDOUT_FILENO);
  redirect->diverts[STDERR_FILENO] = is_same_terminal(terminal, STDERR_FILENO);
  return true;
}

void redirect_close(OutputRedirect *redirect) {
  if (redirect->terminal >= 0) close(redirect->terminal);
  close(redirect->source);
  close(redirect->sink);
}

static void point_output_at(const OutputRedirect *redirect, int target) {
  for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++) {
    while (redirect->diverts[output] && dup2(target, output) < 0 && errno == EINTR) continue;
  }
}

void redirect_divert(const OutputRedirect *redirect) { point_output_at(redirect, redirect->sink); }

void redirect_restore(const OutputRedirect *redirect) {
  point_output_at(redirect, redirect->terminal);
}

static bool becomes_ready(int descriptor, short event, int milliseconds) {
  return poll(&(struct pollfd){.fd = descriptor, .events = event}, 1, milliseconds) > 0;
}

bool redirect_has_output(const OutputRedirect *redirect) {
  return becomes_ready(redirect->source, POLLIN, 0);
}

/* What a terminal that has gone away does not take is dropped. */
static void write_all(int terminal, const char *bytes, size_t size) {
  while (size > 0) {
    ssize_t written = write(terminal, bytes, size);
    if (written >= 0) {
      bytes += written;
      size -= (size_t)written;
    } else if (errno == EAGAIN) {
      becomes_ready(terminal, POLLOUT, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

void redirect_write(const OutputRedirect *redirect, const char *text) {
  write_all(redirect->terminal, text, strlen(text));
}

void redirect_pass_on(OutputRedirect *redirect) {
  char chunk[CHUNK_SIZE];
  for (int count = 0; count < MOST_CHUNKS; count++) {
    ssize_t size = read(redirect->source, chunk, sizeof chunk);
    if (size <= 0) return;
    write_all(redirect->terminal, chunk, (size_t)size);
    redirect->mid_line = chunk[size - 1] != '\n';
    if (!redirect->mid_line ||
        !becomes_ready(redirect->source, POLLIN, REST_OF_LINE_MILLISECONDS)) {
      return;
    }
  }
}

#include "bindings/cli/relay.h"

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

bool relay_open(Relay *relay, int terminal) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  *relay = (Relay){.source = ends[0], .sink = ends[1]};
  relay->terminal = fcntl(terminal, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (relay->terminal < 0 || fcntl(relay->source, F_SETFL, O_NONBLOCK) != 0) {
    int error = errno;
    relay_close(relay);
    errno = error;
    return false;
  }
  relay->diverts[STDOUT_FILENO] = is_same_terminal(terminal, STDOUT_FILENO);
  relay->diverts[STDERR_FILENO] = is_same_terminal(terminal, STDERR_FILENO);
  return true;
}

void relay_close(Relay *relay) {
  if (relay->terminal >= 0) close(relay->terminal);
  close(relay->source);
  close(relay->sink);
}

static void point_output_at(const Relay *relay, int target) {
  for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++) {
    while (relay->diverts[output] && dup2(target, output) < 0 && errno == EINTR) continue;
  }
}

void relay_divert(const Relay *relay) { point_output_at(relay, relay->sink); }

void relay_restore(const Relay *relay) { point_output_at(relay, relay->terminal); }

static bool becomes_ready(int descriptor, short event, int milliseconds) {
  return poll(&(struct pollfd){.fd = descriptor, .events = event}, 1, milliseconds) > 0;
}

bool relay_has_output(const Relay *relay) { return becomes_ready(relay->source, POLLIN, 0); }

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

void relay_write(const Relay *relay, const char *text) {
  write_all(relay->terminal, text, strlen(text));
}

void relay_pass_on(Relay *relay) {
  char chunk[CHUNK_SIZE];
  for (int count = 0; count < MOST_CHUNKS; count++) {
    ssize_t size = read(relay->source, chunk, sizeof chunk);
    if (size <= 0) return;
    write_all(relay->terminal, chunk, (size_t)size);
    relay->mid_line = chunk[size - 1] != '\n';
    if (!relay->mid_line || !becomes_ready(relay->source, POLLIN, REST_OF_LINE_MILLISECONDS)) {
      return;
    }
  }
}

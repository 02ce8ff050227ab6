/* The transport of pipes, terminals and other descriptors that can be polled. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "bindings/io/stream/pace.h"
#include "runtime/work/watch.h"

typedef struct Descriptor {
  Transport transport;
  Watch *watch;
  Pace pace;
  bool is_shared; /* so it may block, and is used only when the system calls it ready */
} Descriptor;

static void on_ready(void *owner, int events) {
  Descriptor *self = owner;
  pace_note_events(&self->pace, events);
  stream_notify(self->transport.stream, events);
}

static bool would_block(const Descriptor *self, int event) {
  return self->is_shared && !watch_is_ready(self->watch, event);
}

/* Turns the count of a system call that was to move `size` bytes into the transport's result. */
static ssize_t result_of(Descriptor *self, int event, ssize_t count, size_t size) {
  if (count < 0 && errno != EAGAIN && errno != EINTR) return -errno;
  pace_note_result(&self->pace, event, count > 0 ? count : UV_EAGAIN, size);
  return count > 0 ? count : watch_await(self->watch, event);
}

static ssize_t descriptor_read(Transport *transport, char *into, size_t size) {
  Descriptor *self = (Descriptor *)transport;
  if (!pace_allows_read(&self->pace) || would_block(self, UV_READABLE))
    return watch_await(self->watch, UV_READABLE);
  ssize_t count = read(self->watch->descriptor, into, size);
  return count == 0 ? UV_EOF : result_of(self, UV_READABLE, count, size);
}

/* Only sockets have a flag against SIGPIPE, and its action is the whole process's, which `print`
 * relies on. So it is blocked on this thread, and taken if the write raised it. A write that the
 * reader's leaving cuts short raises it too. */
static ssize_t write_without_signal(int descriptor, const Vector *vector) {
  sigset_t broken_pipe, before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  ssize_t written = writev(descriptor, vector->pieces, vector->count);
  int error = errno;
  if (written != (ssize_t)vector->size)
    (void)sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  errno = error;
  return written;
}

static ssize_t descriptor_write(Transport *transport, const uv_buf_t *pieces, size_t count) {
  Descriptor *self = (Descriptor *)transport;
  if (!pace_allows_write(&self->pace, pieces, count) || would_block(self, UV_WRITABLE))
    return watch_await(self->watch, UV_WRITABLE);
  /* A pipe that is ready takes PIPE_BUF bytes without blocking. */
  Vector vector;
  vector_fill(&vector, pieces, count, self->is_shared ? PIPE_BUF : BURST_LIMIT);
  ssize_t written = write_without_signal(self->watch->descriptor, &vector);
  return result_of(self, UV_WRITABLE, written, vector.size);
}

static void descriptor_close(Transport *transport, bool abort) {
  (void)abort;
  Descriptor *self = (Descriptor *)transport;
  watch_close(self->watch);
  free(self);
}

static const TransportKind descriptor_kind = {
    .read = descriptor_read, .write = descriptor_write, .close = descriptor_close};

/* A terminal that is ready may have room for a single byte, so a write to it can block. Opening it
 * again gives a descriptor with flags of its own, which takes the place of the shared one. The
 * master of a pseudo-terminal cannot be opened again: that would make a new one. */
static bool reopen_terminal(int descriptor, int flags) {
  char path[PATH_MAX];
  if (ttyname_r(descriptor, path, sizeof path) != 0) return false;
  if (ptsname_r(descriptor, (char[PATH_MAX]){0}, PATH_MAX) == 0) return false;
  int own = open(path, (flags & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (own < 0) return false;
  bool is_replaced = dup3(own, descriptor, O_CLOEXEC) >= 0;
  close(own);
  return is_replaced;
}

/* libuv makes whatever it polls non-blocking, for every process that has it. That is undone. */
static int open_shared(Descriptor *self, uv_loop_t *uv, int descriptor) {
  int flags = fcntl(descriptor, F_GETFL);
  if (flags < 0) return -errno;
  if (reopen_terminal(descriptor, flags)) flags |= O_NONBLOCK;
  int status = watch_open(uv, descriptor, on_ready, self, &self->watch);
  if (status < 0 || fcntl(descriptor, F_SETFL, flags) == 0) return status;
  status = -errno;
  watch_release(self->watch);
  return status;
}

int stream_attach_descriptor(Stream *stream, int descriptor, DescriptorKind kind) {
  Descriptor *self = malloc(sizeof *self);
  if (self == NULL) return UV_ENOMEM;
  *self = (Descriptor){.is_shared = kind == DESCRIPTOR_SHARED};
  uv_loop_t *uv = loop_uv(stream->loop);
  int status = kind == DESCRIPTOR_SHARED ? open_shared(self, uv, descriptor)
                                         : watch_open(uv, descriptor, on_ready, self, &self->watch);
  if (status < 0) {
    free(self);
    return status;
  }
  stream_attach(stream, &self->transport, &descriptor_kind);
  return 0;
}

/* The transport of whatever can be polled: sockets, pipes and terminals. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bindings/io/stream/stream.h"
#include "runtime/work/watch.h"

/* The bytes that may move before the loop has a turn, however fast the peer is. */
#define BURST_LIMIT ((size_t)1024 * 1024)

/* A write this small is exempt, so that TLS can still send a notice as it closes. */
#define SMALL_WRITE 64

typedef struct Descriptor {
  Transport transport;
  Watch *watch;
  size_t burst; /* bytes moved since the last event */
  int spent;    /* the events that a short count showed to be over, which saves asking */
  DescriptorKind kind;
  bool connecting;
  bool was_reset; /* the system says so once, and if a write hears it, reads see a plain end */
} Descriptor;

static void on_ready(void *owner, int events) {
  Descriptor *self = owner;
  self->spent &= ~events;
  self->burst = 0;
  stream_notify(self->transport.stream, events);
}

/* A shared descriptor may be blocking, so it is used only when the system calls it ready. */
static bool is_worth_trying(const Descriptor *self, int event, bool is_small) {
  if ((self->spent & event) != 0 || (self->burst >= BURST_LIMIT && !is_small)) return false;
  return self->kind != DESCRIPTOR_SHARED || watch_is_ready(self->watch, event);
}

/* TransactionGate the count of a system call that was to move `size` bytes into the transport's
 * result. */
static ssize_t account(Descriptor *self, int event, ssize_t count, size_t size) {
  if (count < 0 && errno == ECONNRESET) self->was_reset = true;
  if (count < 0 && errno != EAGAIN && errno != EINTR) return -errno;
  if (count <= 0 || (size_t)count < size) self->spent |= event;
  if (count <= 0) return watch_await(self->watch, event);
  self->burst += (size_t)count;
  return count;
}

static ssize_t descriptor_read(Transport *transport, char *into, size_t size) {
  Descriptor *self = (Descriptor *)transport;
  if (!is_worth_trying(self, UV_READABLE, false)) return watch_await(self->watch, UV_READABLE);
  int descriptor = self->watch->descriptor;
  /* `recv` goes past the kernel's checks for files. */
  ssize_t count = self->kind == DESCRIPTOR_SOCKET ? recv(descriptor, into, size, 0)
                                                  : read(descriptor, into, size);
  if (count == 0) return self->was_reset ? UV_ECONNRESET : UV_EOF;
  return account(self, UV_READABLE, count, size);
}

/* Only sockets have a flag against SIGPIPE, and its action is the whole process's, which `print`
 * relies on. So it is blocked on this thread, and taken if the write raised it. A write that the
 * reader's leaving cuts short raises it too. */
static ssize_t write_without_signal(int descriptor, struct iovec *vector, int count, size_t size) {
  sigset_t broken_pipe, before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  ssize_t written = writev(descriptor, vector, count);
  int error = errno;
  if (written != (ssize_t)size) (void)sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  errno = error;
  return written;
}

static ssize_t write_to_socket(int descriptor, struct iovec *vector, int count) {
  if (count == 1) return send(descriptor, vector->iov_base, vector->iov_len, MSG_NOSIGNAL);
  struct msghdr message = {.msg_iov = vector, .msg_iovlen = (size_t)count};
  return sendmsg(descriptor, &message, MSG_NOSIGNAL);
}

static ssize_t descriptor_write(Transport *transport, const uv_buf_t *pieces, size_t count) {
  Descriptor *self = (Descriptor *)transport;
  bool is_small = count == 1 && pieces->len <= SMALL_WRITE;
  if (!is_worth_trying(self, UV_WRITABLE, is_small)) return watch_await(self->watch, UV_WRITABLE);
  /* A pipe that is ready takes PIPE_BUF bytes without blocking. */
  size_t most = self->kind == DESCRIPTOR_SHARED ? PIPE_BUF : BURST_LIMIT, size = 0;
  struct iovec vector[STREAM_PIECES];
  int used = 0;
  for (; used < STREAM_PIECES && (size_t)used < count && size < most; used++) {
    size_t length = pieces[used].len < most - size ? pieces[used].len : most - size;
    vector[used] = (struct iovec){pieces[used].base, length};
    size += length;
  }
  int descriptor = self->watch->descriptor;
  ssize_t written = self->kind == DESCRIPTOR_SOCKET
                        ? write_to_socket(descriptor, vector, used)
                        : write_without_signal(descriptor, vector, used, size);
  return account(self, UV_WRITABLE, written, size);
}

static int descriptor_flush(Transport *transport) {
  Descriptor *self = (Descriptor *)transport;
  if (!self->connecting) return 0;
  if (!watch_is_ready(self->watch, UV_WRITABLE)) return watch_await(self->watch, UV_WRITABLE);
  self->connecting = false;
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(self->watch->descriptor, SOL_SOCKET, SO_ERROR, &error, &size) ? -errno : -error;
}

static int socket_shutdown(Transport *transport) {
  Descriptor *self = (Descriptor *)transport;
  return shutdown(self->watch->descriptor, SHUT_WR) < 0 ? -errno : 0;
}

static void descriptor_close(Transport *transport, bool abort) {
  Descriptor *self = (Descriptor *)transport;
  if (abort && self->kind == DESCRIPTOR_SOCKET) {
    struct linger reset = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(self->watch->descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  }
  watch_close(self->watch);
  free(self);
}

static const TransportKind socket_kind = {.read = descriptor_read,
                                          .write = descriptor_write,
                                          .flush = descriptor_flush,
                                          .shutdown = socket_shutdown,
                                          .close = descriptor_close};

static const TransportKind pipe_kind = {
    .read = descriptor_read, .write = descriptor_write, .close = descriptor_close};

/* libuv makes whatever it polls non-blocking, for every process that has it. That is undone. */
static int open_shared(Descriptor *self, uv_loop_t *uv, int descriptor) {
  int flags = fcntl(descriptor, F_GETFL);
  if (flags < 0) return -errno;
  int status = watch_open(uv, descriptor, on_ready, self, &self->watch);
  if (status < 0 || fcntl(descriptor, F_SETFL, flags) == 0) return status;
  status = -errno;
  watch_release(self->watch);
  return status;
}

int stream_attach_descriptor(Stream *stream, int descriptor, DescriptorKind kind) {
  Descriptor *self = malloc(sizeof *self);
  if (self == NULL) return UV_ENOMEM;
  *self = (Descriptor){.kind = kind, .connecting = kind == DESCRIPTOR_CONNECTING};
  if (self->connecting) self->kind = DESCRIPTOR_SOCKET;
  uv_loop_t *uv = loop_uv(stream->loop);
  int status = kind == DESCRIPTOR_SHARED ? open_shared(self, uv, descriptor)
                                         : watch_open(uv, descriptor, on_ready, self, &self->watch);
  if (status < 0) {
    free(self);
    return status;
  }
  stream_attach(stream, &self->transport,
                self->kind == DESCRIPTOR_SOCKET ? &socket_kind : &pipe_kind);
  return 0;
}

/* The one Stream: buffers and wait queues over a transport, which moves the bytes.
 *
 * Nothing here waits. A call that cannot finish gives UV_EAGAIN, and its caller then waits in one
 * of the stream's queues, with a WaitKind and other clauses of its own, and tries again:
 *
 *   while (!is_complete(stream->input.data, stream->input.size)) {
 *     int status = stream_fill(stream);
 *     if (status == UV_EAGAIN) {
 *       wait_until(L, task, deadline);
 *       return wait_on(L, task, &stream->readers, &kind_that_comes_back_here, stream);
 *     }
 *     if (status < 0) return stream_failure(L, stream, status);
 *   }
 *   stream_consume(stream, used);
 *
 * A reader's wake-up promises nothing. A loop that never meets UV_EAGAIN must spend
 * the task's budget, as wait_enter does. Only the functions that take `L` touch Lua or raise. */
#ifndef LULL_BINDINGS_IO_STREAM_STREAM_H
#define LULL_BINDINGS_IO_STREAM_STREAM_H

#include "bindings/core/object.h"
#include "bindings/io/io_error.h"
#include "runtime/base/bytes.h"
#include "runtime/scheduler/wait.h"

/* The most that one stream_fill adds. */
#define STREAM_CHUNK ((size_t)64 * 1024)

/* The most pieces that go into one system call. */
#define STREAM_PIECES 16

/* What `flushers` are woken with. All else is woken with 0. */
enum { STREAM_FLUSHED, STREAM_NOT_FLUSHED };

typedef struct Stream Stream;
typedef struct Transport Transport;

/* Errors are libuv's. None of these blocks, calls Lua or calls stream_notify; after giving
 * UV_EAGAIN, a transport calls stream_notify from a callback when it is worth asking again. It
 * gives UV_EAGAIN now and then however fast its peer is, so that no call holds the loop. */
typedef struct TransportKind {
  /* Gives the count of bytes, which is not 0; or UV_EOF, after which it may be asked again. */
  ssize_t (*read)(Transport *transport, char *into, size_t size);
  /* Gives the count of bytes taken, which is not 0. It keeps no pointer into the pieces. */
  ssize_t (*write)(Transport *transport, const uv_buf_t *pieces, size_t count);
  /* Optional. Gives 0 once all that `write` took has reached the system. */
  int (*flush)(Transport *transport);
  /* Optional. Ends the output, after all of it was flushed. Asked again after UV_EAGAIN. Without
   * it, the `shutdown` method closes the stream, which is how a pipe's reader sees the end. */
  int (*shutdown)(Transport *transport);
  /* Optional. Moves to another place, as lseek does, and gives it. */
  off_t (*seek)(Transport *transport, int whence, lua_Integer offset);
  /* Optional. Whether the peer would take a close without a shutdown for a broken connection. */
  bool (*owes_shutdown)(const Transport *transport);
  /* Frees the transport, now or when its requests end; it may not use its stream again. With
   * `abort`, the peer should learn that the output was cut short. */
  void (*close)(Transport *transport, bool abort);
  /* Optional. Text for an error that it gave, and perhaps a `code`; or NULL for libuv's own. */
  const char *(*explain)(Transport *transport, int error, const char **code);
  /* Optional. The error, if output that was flushed is known to have been lost since; else 0. The
   * last `ignored` bytes do not count. */
  int (*find_loss)(Transport *transport, size_t ignored);
  /* It gives each error once and can be tried again, as a file can when there is room. Otherwise
   * the stream repeats the error to every later call. */
  bool recovers;
} TransportKind;

/* The first member of a transport's own struct, which is not in Lua's memory. */
struct Transport {
  const TransportKind *kind;
  Stream *stream;
};

/* A stream lives in a userdata with these user values. */
enum { STREAM_NAME = 1, STREAM_HOST, STREAM_LOAN, STREAM_VALUES = STREAM_LOAN };

/* How the exchange stands, which tells a socket how long to linger when it is closed. */
typedef enum Exchange { NOTHING_WRITTEN, WROTE_LAST, READ_LAST } Exchange;

/* What a call of `read` or one of its kin waits for. See read.c. */
typedef struct ReadNeed {
  int goal;
  size_t size;
} ReadNeed;

struct Stream {
  const ObjectType *type;
  Loop *loop;
  Transport *transport; /* NULL once closed */
  const char *name;     /* STREAM_NAME: a path, or the peer as "host:port" */
  Bytes input;          /* read and not yet consumed */
  uv_buf_t *lent;       /* the rest of what stream_lend was given */
  size_t lent_count;
  Bytes output;       /* the rest of what stream_send was given; it leaves after `lent` */
  List readers;       /* all woken when stream_fill is worth calling again */
  List equal_readers; /* those that all have `need`, and so are woken one at a time */
  ReadNeed need;
  List flushers;     /* woken when stream_flush no longer gives UV_EAGAIN */
  List writers;      /* calls of `write` that have not begun */
  Task *next_writer; /* the one of those that was woken to begin */
  size_t scanned;    /* this much of `input` is known to hold no line feed */
  int input_error;   /* lasts; but UV_EOF only until a read has reported it */
  int output_error;  /* of the last flush that failed */
  int port;          /* the peer's, or 0 */
  WaitSource source;
  Exchange exchange;
  bool output_is_broken; /* so every write fails with `output_error` */
  bool has_untold_loss;  /* no call has given `output_error` yet */
  bool has_told_failure; /* some call has given an error of the transport */
  bool flushing;         /* some output, or its end, has not reached the system */
  bool only_end_is_left;
  bool ending;         /* the output is shut down, or will be once flushed */
  bool ended;          /* the transport has done so */
  bool reads_on_event; /* a little is read before its readers wake: it is cheaper to read many
                          streams in a row than each between two pieces of Lua */
  bool is_closed;      /* to its users: the transport may still be flushing */
};

extern const ObjectType stream_type;

/* One wait, for each source that a stream can have. Each hands over, so its `finish` sees to a
 * cancellation that came after the wake-up. */
#define STREAM_WAIT_KINDS(...)                                                                     \
  {                                                                                                \
    STREAM_WAIT_KIND(SOURCE_WORK, __VA_ARGS__), STREAM_WAIT_KIND(SOURCE_DEVICE, __VA_ARGS__),      \
        STREAM_WAIT_KIND(SOURCE_PEER, __VA_ARGS__)                                                 \
  }
#define STREAM_WAIT_KIND(from, ...) [from] = {.source = (from), .hands_over = true, __VA_ARGS__}

/* Making one. */

/* Replaces the name on top of the stack with a stream, which is closed until it gets a transport.
 * It may raise, so call it before acquiring what the transport will own. */
Stream *stream_new(lua_State *L, WaitSource source);

/* Pops a new name for the stream at `index`, which is positive. */
void stream_rename(lua_State *L, int index);

void stream_attach(Stream *stream, Transport *transport, const TransportKind *kind);

typedef enum DescriptorKind {
  DESCRIPTOR_PIPE,  /* a pipe, FIFO or device that is lull's alone */
  DESCRIPTOR_SHARED /* a `dup` of a pipe, socket or terminal that others use: its flags are left as
                       they are, and it is read only while a task asks */
} DescriptorKind;

/* Gives the stream `descriptor` to own. Returns 0, or an error with the descriptor still the
 * caller's: UV_EPERM for what cannot be polled, such as a regular file or /dev/null. No write to it
 * raises SIGPIPE. */
int stream_attach_descriptor(Stream *stream, int descriptor, DescriptorKind kind);

/* For transports. `events` is UV_READABLE, UV_WRITABLE or both. It may call any function of the
 * transport but `close`. */
void stream_notify(Stream *stream, int events);

/* Using one. */

/* Adds to `input`, with at most one system call, and none if the last one drained the socket.
 * Returns 0 if it did; else UV_EAGAIN, UV_EOF, IO_ERROR_CLOSED or another error. */
int stream_fill(Stream *stream);

/* The same for a caller that itself wakes the next of `equal_readers`, by stream_wake_reader. */
int stream_fill_for_reader(Stream *stream);
void stream_wake_reader(Stream *stream);

void stream_consume(Stream *stream, size_t count);

/* Forgets the input and that it had ended, as after a seek. */
void stream_discard_input(Stream *stream);

/* Writes what it can at once, in one system call, and copies the rest to `output`. Returns as
 * stream_flush. To keep memory bounded, send again only after that has given 0. */
int stream_send(Stream *stream, const uv_buf_t *pieces, size_t count);

/* As stream_send, but copies nothing, and only while stream_flush gives 0. The stream uses and
 * changes the array until it is flushed or closed, so that and the bytes must last as long. */
int stream_lend(Stream *stream, uv_buf_t *pieces, size_t count);

/* Has the output end once it is flushed. Returns as stream_flush. */
int stream_shutdown(Stream *stream);

/* 0 if all output has reached the system; UV_EAGAIN, to wait in `flushers`; or an error. */
int stream_flush(const Stream *stream);

/* The error for a task that was woken with STREAM_NOT_FLUSHED. */
static inline int stream_why_not_flushed(const Stream *stream) {
  return stream->output_error < 0 ? stream->output_error : IO_ERROR_CLOSED;
}

/* Closes at once, drops what is not flushed, and wakes every waiter. The peer sees a reset if
 * something was dropped or `abort` is set. Otherwise a socket lingers by itself, so that what was
 * flushed arrives whatever is unread. Harmless on a closed stream. */
void stream_close(Stream *stream, bool abort);

/* Wakes the first of `writers`, unless a write is under way or about to be. */
void stream_pass_turn(Stream *stream);

/* Closes the stream to new calls and fails those that wait, but lets a write that has begun end. */
void stream_turn_away(Stream *stream);

/* Waits until a fresh transport is flushed, which is when it has connected. Returns to Lua the
 * stream, which is on top of the stack; or closes it, and fails or raises the cancellation. */
int stream_establish(lua_State *L, Task *task);

/* Pushes `nil, message, code` for an error of this stream, and returns 3. The error then counts as
 * told, so `close` does not repeat it. */
int stream_failure(lua_State *L, Stream *stream, int error);

#endif

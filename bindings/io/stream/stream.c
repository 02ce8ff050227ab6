/* A stream's state, as transports and C callers change it. */
#include "bindings/io/stream/stream.h"

/* The most lent pieces that a transport is shown at once. */
#define MOST_PIECES_SHOWN 1024

/* The most that `reads_on_event` reads, which is the whole of a usual request. */
#define EARLY_READ ((size_t)4096)

static int fill(Stream *stream, size_t most);

Stream *stream_new(lua_State *L, WaitSource source) {
  Loop *loop = loop_find(L);
  loop_open_io(L, loop);
  Stream *stream = object_new(L, &stream_type, sizeof *stream, STREAM_VALUES);
  stream->loop = loop;
  stream->source = source;
  stream->is_closed = true;
  list_init(&stream->readers);
  list_init(&stream->equal_readers);
  list_init(&stream->flushers);
  list_init(&stream->writers);
  lua_insert(L, -2);
  stream_rename(L, lua_gettop(L) - 1);
  return stream;
}

void stream_rename(lua_State *L, int index) {
  Stream *stream = lua_touserdata(L, index);
  stream->name = lua_tostring(L, -1);
  lua_setiuservalue(L, index, STREAM_NAME);
}

void stream_attach(Stream *stream, Transport *transport, const TransportKind *kind) {
  *transport = (Transport){kind, stream};
  stream->transport = transport;
  stream->is_closed = false;
}

/* Output. */

void stream_pass_turn(Stream *stream) {
  if (stream->flushing || stream->next_writer != NULL) return;
  Clause *writer = wait_first(&stream->writers);
  if (writer == NULL) return;
  stream->next_writer = writer->task;
  wait_wake(writer, 0);
}

static void forget_output(Stream *stream) {
  stream->flushing = false;
  stream->lent_count = 0;
  bytes_clear(&stream->output);
}

static void end_flush(Stream *stream, int status) {
  if (status < 0) {
    stream->output_error = status;
    stream->output_is_broken = true;
    stream->has_untold_loss = !stream->only_end_is_left;
  }
  forget_output(stream);
  wait_wake_all(&stream->flushers, status == 0 ? STREAM_FLUSHED : STREAM_NOT_FLUSHED);
  stream_pass_turn(stream);
}

/* Takes `count` bytes off the front of the lent pieces, and the empty pieces that follow. */
static void advance_lent(Stream *stream, size_t count) {
  for (; stream->lent_count > 0 && count >= stream->lent->len; stream->lent_count--)
    count -= stream->lent++->len;
  if (stream->lent_count == 0) return;
  stream->lent->base += count;
  stream->lent->len -= count;
}

static int push_output(Stream *stream) {
  Transport *transport = stream->transport;
  const TransportKind *kind = transport->kind;
  while (stream->lent_count > 0) {
    size_t shown = stream->lent_count < MOST_PIECES_SHOWN ? stream->lent_count : MOST_PIECES_SHOWN;
    ssize_t count = kind->write(transport, stream->lent, shown);
    if (count < 0) return (int)count;
    advance_lent(stream, (size_t)count);
  }
  while (stream->output.size > 0) {
    uv_buf_t rest = {.base = stream->output.data, .len = stream->output.size};
    ssize_t count = kind->write(transport, &rest, 1);
    if (count < 0) return (int)count;
    bytes_consume(&stream->output, (size_t)count);
  }
  int status = kind->flush != NULL ? kind->flush(transport) : 0;
  if (status < 0 || !stream->ending || stream->ended) return status;
  stream->only_end_is_left = true;
  if (kind->shutdown != NULL) status = kind->shutdown(transport);
  stream->ended = status == 0;
  return status;
}

static void continue_flush(Stream *stream) {
  int status = push_output(stream);
  stream->flushing = true;
  if (status != UV_EAGAIN) end_flush(stream, status);
}

int stream_flush(const Stream *stream) {
  if (stream->is_closed) return IO_ERROR_CLOSED;
  if (stream->flushing) return UV_EAGAIN;
  return stream->output_is_broken ? stream->output_error : 0;
}

/* Writes until the transport takes no more, and queues the rest. */
static int write_or_queue(Stream *stream, const uv_buf_t *piece, const uv_buf_t *end) {
  Transport *transport = stream->transport;
  size_t done = 0; /* counted from the start of `piece` */
  while (piece < end) {
    if (done >= piece->len) {
      done -= piece++->len;
      continue;
    }
    uv_buf_t rest = {.base = piece->base + done, .len = piece->len - done};
    ssize_t count = UV_EAGAIN;
    stream->exchange = WROTE_LAST;
    if (stream->output.size == 0 && stream->lent_count == 0) {
      count = done > 0 ? transport->kind->write(transport, &rest, 1)
                       : transport->kind->write(transport, piece, (size_t)(end - piece));
    }
    if (count == UV_EAGAIN) {
      count = bytes_append(&stream->output, rest.base, rest.len) ? (ssize_t)rest.len : UV_ENOMEM;
    }
    if (count < 0) return (int)count;
    done += (size_t)count;
  }
  return 0;
}

static bool output_is_over(const Stream *stream) {
  return stream->is_closed || stream->output_is_broken;
}

int stream_send(Stream *stream, const uv_buf_t *pieces, size_t count) {
  if (output_is_over(stream)) return stream_flush(stream);
  if (stream->ending) return UV_EPIPE;
  int status = write_or_queue(stream, pieces, pieces + count);
  if (status < 0) {
    end_flush(stream, status);
  } else {
    continue_flush(stream);
  }
  return stream_flush(stream);
}

int stream_lend(Stream *stream, uv_buf_t *pieces, size_t count) {
  if (output_is_over(stream)) return stream_flush(stream);
  if (stream->ending) return UV_EPIPE;
  stream->lent = pieces;
  stream->lent_count = count;
  advance_lent(stream, 0);
  if (stream->lent_count > 0) stream->exchange = WROTE_LAST;
  continue_flush(stream);
  return stream_flush(stream);
}

int stream_shutdown(Stream *stream) {
  if (output_is_over(stream)) return stream_flush(stream);
  stream->ending = true;
  continue_flush(stream);
  return stream_flush(stream);
}

/* Room for output, when the stream has none, was asked for by a read: a handshake has to send. */
void stream_notify(Stream *stream, int events) {
  bool concerns_readers = (events & UV_READABLE) != 0 || !stream->flushing;
  if (stream->flushing) continue_flush(stream);
  if (!concerns_readers) return;
  if (stream->reads_on_event && stream->input.size == 0) (void)fill(stream, EARLY_READ);
  stream_wake_reader(stream);
  wait_wake_all(&stream->readers, 0);
}

/* Input. */

void stream_wake_reader(Stream *stream) {
  Clause *reader = wait_first(&stream->equal_readers);
  if (reader != NULL) wait_wake(reader, 0);
}

/* Bytes that were read and find no memory are lost. Making room first avoids that, but would give
 * every idle connection a buffer. So it is done only where a chunk more makes little difference. */
static bool make_room(Stream *stream) {
  bool is_worth_it = stream->input.size >= STREAM_CHUNK || stream->transport->kind->recovers;
  return !is_worth_it || bytes_reserve(&stream->input, STREAM_CHUNK);
}

/* Reading onto the stack lets the buffer be no larger than what came. */
static int fill(Stream *stream, size_t most) {
  if (stream->is_closed) return IO_ERROR_CLOSED;
  if (stream->input_error < 0) return stream->input_error;
  if (!make_room(stream)) return UV_ENOMEM;
  char chunk[STREAM_CHUNK];
  ssize_t count = stream->transport->kind->read(stream->transport, chunk, most);
  if (count > 0 && !bytes_append(&stream->input, chunk, (size_t)count)) count = UV_ENOMEM;
  if (count > 0 && stream->exchange == WROTE_LAST) stream->exchange = READ_LAST;
  if (count < 0 && count != UV_EAGAIN) stream->input_error = (int)count;
  if (count != UV_EAGAIN) wait_wake_all(&stream->readers, 0); /* no event will tell them of it */
  if (stream->flushing) continue_flush(stream); /* the read may have ended a handshake */
  return count < 0 ? (int)count : 0;
}

int stream_fill_for_reader(Stream *stream) { return fill(stream, STREAM_CHUNK); }

int stream_fill(Stream *stream) {
  int status = stream_fill_for_reader(stream);
  if (status != UV_EAGAIN) stream_wake_reader(stream);
  return status;
}

void stream_consume(Stream *stream, size_t count) {
  bytes_consume(&stream->input, count);
  stream->scanned = stream->scanned > count ? stream->scanned - count : 0;
}

void stream_discard_input(Stream *stream) {
  stream_consume(stream, stream->input.size);
  if (stream->input_error == UV_EOF) stream->input_error = 0;
}

/* Closing. */

static void fail_waiters(Stream *stream) {
  stream->is_closed = true;
  stream_discard_input(stream);
  wait_wake_all(&stream->equal_readers, 0);
  wait_wake_all(&stream->readers, 0);
  wait_wake_all(&stream->writers, 0);
}

/* The transport is asked once more, so that it sees that nobody will read. */
void stream_turn_away(Stream *stream) {
  fail_waiters(stream);
  if (stream->flushing) continue_flush(stream);
}

void stream_close(Stream *stream, bool abort) {
  Transport *transport = stream->transport;
  if (transport == NULL) return;
  stream->transport = NULL;
  bool drops_output = stream->flushing && !stream->only_end_is_left;
  transport->kind->close(transport, abort || drops_output || stream->output_is_broken);
  if (stream->flushing) stream->output_error = 0;
  forget_output(stream);
  wait_wake_all(&stream->flushers, STREAM_NOT_FLUSHED);
  fail_waiters(stream);
}

static void note_told(Stream *stream, int error) {
  if (error == stream->output_error) stream->has_untold_loss = false;
  if (error == stream->output_error || error == stream->input_error)
    stream->has_told_failure = true;
  if (stream->transport == NULL || !stream->transport->kind->recovers) return;
  if (error == stream->output_error) stream->output_is_broken = false;
  if (error == stream->input_error) stream->input_error = 0;
}

int stream_failure(lua_State *L, Stream *stream, int error) {
  if (error == IO_ERROR_CLOSED && stream->is_closed)
    return io_error_push_closed(L, stream->name, "stream");
  note_told(stream, error);
  Transport *transport = stream->transport;
  const char *code = NULL, *reason = NULL;
  if (transport != NULL && transport->kind->explain != NULL) {
    reason = transport->kind->explain(transport, error, &code);
  }
  if (reason == NULL) return io_error_push(L, error, "%s", stream->name);
  /* Pushing may run a finalizer that closes the transport, so its text is copied first. */
  reason = lua_pushstring(L, reason);
  return io_error_push_as(L, code != NULL ? code : io_error_code(error), "%s: %s", stream->name,
                          reason);
}

/* A stream's state, as transports and C callers change it. */
#include "bindings/io/stream/stream.h"

Stream *stream_new(lua_State *L, WaitSource source) {
  Loop *loop = loop_find(L);
  loop_open_io(L, loop);
  Stream *stream = object_new(L, &stream_type, sizeof *stream, STREAM_VALUES);
  stream->loop = loop;
  stream->source = source;
  stream->is_closed = true;
  list_init(&stream->readers);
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

static void end_flush(Stream *stream, int status) {
  stream->flushing = false;
  stream->output_error = status;
  bytes_clear(&stream->output);
  wait_wake_all(&stream->flushers, status == 0 ? STREAM_FLUSHED : STREAM_NOT_FLUSHED);
  stream_pass_turn(stream);
}

static int push_output(Stream *stream) {
  Transport *transport = stream->transport;
  const TransportKind *kind = transport->kind;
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
  return stream->flushing ? UV_EAGAIN : stream->output_error;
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
    if (stream->output.size == 0) {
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
  return stream->is_closed || stream->output_error < 0;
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
  if (concerns_readers) wait_wake_all(&stream->readers, 0);
}

/* Input. */

/* Reading onto the stack lets the buffer be no larger than what came. */
int stream_fill(Stream *stream) {
  if (stream->is_closed) return IO_ERROR_CLOSED;
  if (stream->input_error < 0) return stream->input_error;
  char chunk[STREAM_CHUNK];
  ssize_t count = stream->transport->kind->read(stream->transport, chunk, sizeof chunk);
  if (count > 0 && !bytes_append(&stream->input, chunk, (size_t)count)) count = UV_ENOMEM;
  if (count < 0 && count != UV_EAGAIN) stream->input_error = (int)count;
  if (count != UV_EAGAIN) wait_wake_all(&stream->readers, 0); /* no event will tell them of it */
  if (stream->flushing) continue_flush(stream); /* the read may have ended a handshake */
  return count < 0 ? (int)count : 0;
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

void stream_turn_away(Stream *stream) {
  stream->is_closed = true;
  stream_discard_input(stream);
  wait_wake_all(&stream->readers, 0);
  wait_wake_all(&stream->flushers, STREAM_NOT_FLUSHED);
  wait_wake_all(&stream->writers, 0);
}

void stream_close(Stream *stream, bool abort) {
  Transport *transport = stream->transport;
  if (transport == NULL) return;
  stream->transport = NULL;
  bool drops_output = stream->flushing && !stream->only_end_is_left;
  transport->kind->close(transport, abort || drops_output || stream->output_error < 0);
  stream->flushing = false;
  bytes_clear(&stream->output);
  stream_turn_away(stream);
}

int stream_failure(lua_State *L, Stream *stream, int error) {
  if (error == IO_ERROR_CLOSED && stream->is_closed)
    return io_error_push_closed(L, stream->name, "stream");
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

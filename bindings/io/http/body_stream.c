#include "bindings/io/http/target.h"

#ifdef LULL_HAVE_LLHTTP
#include <stdio.h>
#include <stdlib.h>

#include "bindings/io/http/body_stream.h"
#include "runtime/base/traceback.h"

typedef struct Body {
  Transport transport;
  Connection *connection;
  Clause observer; /* in a wait queue of the connection's stream */
  Timer timer;
  Nanoseconds deadline; /* of the client; 0 until the next wait sets it */
  size_t mark;          /* the size of the request's body at the last progress */
} Body;

/* Waiting for the connection's stream */

static void stop_waiting(Body *body) {
  list_remove(&body->observer.link);
  timers_stop(loop_timers(body->connection->stream->loop), &body->timer);
}

static void on_timer(Timer *timer) {
  Body *body = CONTAINER_OF(timer, Body, timer);
  stop_waiting(body);
  stream_notify(body->transport.stream, UV_READABLE | UV_WRITABLE);
}

/* The body may have more to write, which it must not do while the queue is being woken. So it goes
 * on from its timer. Starting that cannot fail, since stopping it has just made room. */
static bool on_progress(Clause *observer) {
  Body *body = observer->subject;
  Loop *loop = body->connection->stream->loop;
  timers_stop(loop_timers(loop), &body->timer);
  return timers_start(loop_timers(loop), &body->timer, loop_now(loop));
}

/* Has the body's stream notified when `queue` is woken or the client's time is up. Returns
 * UV_EAGAIN, or an error: UV_ETIMEDOUT if that time is up already. */
static int await_client(Body *body, List *queue) {
  static const WaitKind kind = {.name = "an HTTP client", .observe = on_progress};
  Loop *loop = body->connection->stream->loop;
  stop_waiting(body);
  if (body->deadline == 0) body->deadline = loop_deadline(loop, body->connection->idle);
  if (loop_now(loop) >= body->deadline) return UV_ETIMEDOUT;
  if (!timers_start(loop_timers(loop), &body->timer, body->deadline)) return UV_ENOMEM;
  wait_observe(queue, &body->observer, &kind, body);
  return UV_EAGAIN;
}

static void close_body(Transport *transport, bool abort) {
  (void)abort; /* the connection knows whether a body is whole */
  stop_waiting((Body *)transport);
  free(transport);
}

static Stream *push_body(lua_State *L, Connection *connection, const TransportKind *kind,
                         int value) {
  lua_pushfstring(L, value == VALUE_REQUEST_BODY ? "request from %s" : "response to %s",
                  connection->stream->name);
  Stream *stream = stream_new(L, SOURCE_PEER);
  Body *body = malloc(sizeof *body);
  if (body == NULL) raise_out_of_memory(L);
  *body = (Body){.connection = connection, .timer.expire = on_timer};
  list_init(&body->observer.link);
  stream_attach(stream, &body->transport, kind);
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, 1, value);
  return stream;
}

/* The request's body */

/* Gives the parser more of the body, or has it refuse the request. Returns 0 or as await_client. */
static int receive_more(Body *body) {
  Connection *connection = body->connection;
  Stream *stream = connection->stream;
  if (stream->input.size == 0) http_invite_body(connection);
  int status = stream->input.size > 0 ? 0 : stream_fill(stream);
  if (status == 0) {
    http_parse_input(connection);
    return 0;
  }
  if (connection->parser.body_size - body->mark >= BODY_PROGRESS) {
    body->mark = connection->parser.body_size;
    body->deadline = 0;
  }
  int waiting = status == UV_EAGAIN ? await_client(body, &stream->readers) : UV_ETIMEDOUT;
  if (waiting != UV_ETIMEDOUT) return waiting;
  http_refuse_unfinished(connection, status);
  return 0;
}

/* A body that is cut off never gives UV_EOF, which would make it look whole. */
static int error_of_refusal(int status) {
  switch (status) {
  case 408: return UV_ETIMEDOUT;
  case 413:
  case 431: return UV_EMSGSIZE;
  case 503: return UV_ENOMEM;
  default: return UV_EPROTO;
  }
}

static ssize_t read_request(Transport *transport, char *into, size_t size) {
  Body *body = (Body *)transport;
  Parser *parser = &body->connection->parser;
  while (parser->body.size == 0) {
    if (parser->stage == REQUEST_COMPLETE) return UV_EOF;
    if (parser->stage == REQUEST_REFUSED) return error_of_refusal(parser->status);
    int status = receive_more(body);
    if (status < 0) return status;
  }
  if (size > parser->body.size) size = parser->body.size;
  memcpy(into, parser->body.data, size);
  bytes_consume(&parser->body, size);
  return (ssize_t)size;
}

static ssize_t write_request(Transport *transport, const uv_buf_t *pieces, size_t count) {
  (void)transport, (void)pieces, (void)count;
  return UV_EBADF;
}

static const char *explain_request(Transport *transport, int error, const char **code) {
  (void)code;
  const Parser *parser = &((Body *)transport)->connection->parser;
  if (error == UV_EBADF) return "its body can only be read";
  return parser->stage == REQUEST_REFUSED ? parser->reason : NULL;
}

void body_stream_push_request(lua_State *L, Connection *connection) {
  static const TransportKind kind = {.read = read_request,
                                     .write = write_request,
                                     .close = close_body,
                                     .explain = explain_request};
  connection->request_body = push_body(L, connection, &kind, VALUE_REQUEST_BODY);
}

/* The response's body */

static int flush_response(Transport *transport) {
  Body *body = (Body *)transport;
  Stream *stream = body->connection->stream;
  int status = stream_flush(stream);
  if (status == UV_EAGAIN) return await_client(body, &stream->flushers);
  stop_waiting(body);
  body->deadline = 0;
  return status;
}

static int break_length(Connection *connection, int error, const char *fault) {
  connection->length_fault = fault;
  return error;
}

/* Sends the first `size` bytes of the pieces, as a chunk if that is the framing. A failure shows in
 * the next flush. */
static void send_framed(Connection *connection, const uv_buf_t *pieces, size_t size) {
  bool is_chunk = connection->response.framing == FRAMING_CHUNKS;
  uv_buf_t framed[STREAM_PIECES + 2];
  char size_line[24];
  size_t count = 0;
  if (is_chunk) {
    int length = snprintf(size_line, sizeof size_line, "%zx\r\n", size);
    framed[count++] = (uv_buf_t){.base = size_line, .len = (size_t)length};
  }
  for (; size > 0; size -= framed[count++].len, pieces++)
    framed[count] =
        (uv_buf_t){.base = pieces->base, .len = pieces->len < size ? pieces->len : size};
  if (is_chunk) framed[count++] = (uv_buf_t){.base = (char *)"\r\n", .len = 2};
  (void)stream_send(connection->stream, framed, count);
}

static ssize_t write_response(Transport *transport, const uv_buf_t *pieces, size_t count) {
  Connection *connection = ((Body *)transport)->connection;
  Response *response = &connection->response;
  size_t size = 0;
  for (size_t i = 0; i < count && i < STREAM_PIECES; i++) size += pieces[i].len;
  if (response->framing == FRAMING_LENGTH && size > response->length)
    return break_length(connection, UV_EMSGSIZE, "the body is longer than its content-length");
  int status = flush_response(transport);
  if (status < 0) return status;
  if (size > BODY_SLICE) size = BODY_SLICE;
  if (response->framing == FRAMING_LENGTH) response->length -= size;
  send_framed(connection, pieces, size);
  return (ssize_t)size;
}

static int end_response(Transport *transport) {
  Connection *connection = ((Body *)transport)->connection;
  const Response *response = &connection->response;
  if (response->framing == FRAMING_LENGTH && response->length > 0)
    return break_length(connection, UV_EPROTO, "the body is shorter than its content-length");
  if (response->framing == FRAMING_CHUNKS) send_framed(connection, NULL, 0);
  connection->is_response_whole = true;
  return 0;
}

static bool owes_end(const Transport *transport) {
  return !((const Body *)transport)->connection->is_response_whole;
}

static ssize_t read_response(Transport *transport, char *into, size_t size) {
  (void)transport, (void)into, (void)size;
  return UV_EBADF;
}

static const char *explain_response(Transport *transport, int error, const char **code) {
  (void)code;
  if (error == UV_EBADF) return "its body can only be written";
  if (error == UV_ETIMEDOUT) return "the client does not read";
  return ((Body *)transport)->connection->length_fault;
}

void body_stream_push_response(lua_State *L, Connection *connection) {
  static const TransportKind kind = {.read = read_response,
                                     .write = write_response,
                                     .flush = flush_response,
                                     .shutdown = end_response,
                                     .owes_shutdown = owes_end,
                                     .close = close_body,
                                     .explain = explain_response};
  connection->response_body = push_body(L, connection, &kind, VALUE_RESPONSE_BODY);
}

#endif

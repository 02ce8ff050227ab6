#include "bindings/io/http/target.h"

#ifdef LULL_HAVE_LLHTTP
#include "bindings/io/http/connection.h"

/* How long a client may go on sending a request that has been answered before its end. Many look
 * for the answer only when they have sent all. Such a request still counts as in progress, unlike a
 * closed socket that lingers by itself. */
#define LINGER (2 * SECOND)

/* When the listener closes, a client that is new, or that has reused its connection, may have a
 * request on its way. It has this long from its last activity, so that the request is not lost. */
#define LAST_REQUEST_GRACE (250 * MILLISECOND)

/* The most of an unread body that is worth receiving in order to keep the connection. */
#define MOST_DISCARDED ((size_t)256 * 1024)

/* A body up to this size is copied behind its head, which is faster than to send two pieces. */
#define SMALL_BODY ((size_t)4096)

static void enter(Connection *connection, Phase phase) {
  connection->phase = phase;
  connection->deadline = 0;
  connection->mark = 0;
}

static void enter_ended(Connection *connection) {
  gone_watch_stop(&connection->gone);
  if (connection->gone.event != NULL) event_set(connection->gone.event);
  enter(connection, PHASE_ENDED);
}

static void end(Connection *connection, bool abort) {
  if (!abort) (void)stream_shutdown(connection->stream);
  stream_close(connection->stream, abort);
  enter_ended(connection);
}

void http_reset_parser(Connection *connection) {
  RequestLimits limits = connection->limits;
  if (connection->defers_body) limits.body = SIZE_MAX;
  parser_reset(&connection->parser, limits);
}

static void clear_value(lua_State *L, int value) {
  lua_pushnil(L);
  lua_setiuservalue(L, 1, value);
}

static void close_body(lua_State *L, Stream **body, int value) {
  if (*body == NULL) return;
  stream_close(*body, false);
  *body = NULL;
  clear_value(L, value);
}

static void close_bodies(lua_State *L, Connection *connection) {
  close_body(L, &connection->request_body, VALUE_REQUEST_BODY);
  close_body(L, &connection->response_body, VALUE_RESPONSE_BODY);
}

void http_release_connection(lua_State *L, Connection *connection) {
  batch_release(&connection->outgoing);
  if (connection->phase == PHASE_STREAMING) http_end_response(L, connection);
  close_bodies(L, connection);
  http_reset_parser(connection);
  bytes_clear(&connection->outgoing.text);
  enter_ended(connection);
}

/* Sending */

/* A failure to send shows in the next stream_flush. */
static void send_spans(Connection *connection, Span head, Span body) {
  uv_buf_t pieces[] = {{.base = (char *)head.data, .len = head.size},
                       {.base = (char *)body.data, .len = body.size}};
  (void)stream_send(connection->stream, pieces, body.size > 0 ? 2 : 1);
}

static Span take_slice(Span *body) {
  Span slice = {body->data, body->size < BODY_SLICE ? body->size : BODY_SLICE};
  if (slice.size > 0) *body = (Span){body->data + slice.size, body->size - slice.size};
  return slice;
}

void http_invite_body(Connection *connection) {
  Parser *parser = &connection->parser;
  if (parser->stage != REQUEST_BODY || !parser->expects_continue) return;
  parser->expects_continue = false;
  send_spans(connection, SPAN("HTTP/1.1 100 Continue\r\n\r\n"), SPAN(""));
}

/* The parser holds a request at this point only if the body was deferred. */
static Phase phase_after_response(Connection *connection) {
  Parser *parser = &connection->parser;
  if (parser->stage == REQUEST_BODY) parser_limit_body(parser, parser->body_size + MOST_DISCARDED);
  if (!connection->response.keeps_alive || parser->stage == REQUEST_REFUSED) return PHASE_ENDING;
  if (parser->stage == REQUEST_BODY) return PHASE_DISCARDING;
  if (parser->stage == REQUEST_COMPLETE) http_reset_parser(connection);
  return PHASE_RECEIVING;
}

void http_end_response(lua_State *L, Connection *connection) {
  close_bodies(L, connection);
  if (connection->phase == PHASE_STREAMING && !connection->is_response_whole) {
    end(connection, true);
  } else if (connection->response.status == 101) {
    connection->gone.event = NULL; /* the next protocol tells when the client has left */
    enter_ended(connection);
  } else {
    enter(connection, phase_after_response(connection));
  }
}

/* Whether the next request can be reached behind what is left of this one. A streamed response may
 * yet read all of that. */
static bool can_go_on(const Connection *connection) {
  const Parser *parser = &connection->parser;
  if (listener_is_closed(connection->listener) || parser->stage == REQUEST_REFUSED) return false;
  if (parser->stage != REQUEST_BODY) return true;
  return !parser->expects_continue &&
         (connection->response.is_streamed || parser->data_left <= MOST_DISCARDED);
}

/* Sends the head, and the first slice of a body that is a string. Only a whole response on a
 * connection that goes on may be held. */
static void send_head(Connection *connection) {
  Response *response = &connection->response;
  Bytes *head = &connection->outgoing.text;
  Span slice = take_slice(&response->body);
  if (response->keeps_alive && connection->parser.stage == REQUEST_ABSENT &&
      !response->is_streamed && response->status != 101 && slice.size <= SMALL_BODY &&
      bytes_append(head, slice.data, slice.size)) {
    batch_add(&connection->outgoing);
  } else {
    send_spans(connection, (Span){head->data, head->size}, slice);
    bytes_clear(head);
  }
}

const char *http_respond(lua_State *L, Connection *connection, int body, int fields) {
  Response *response = &connection->response;
  Bytes *head = &connection->outgoing.text;
  bytes_clear(head);
  /* Such a response may read the request's body, and cannot ask for it once its head has left. */
  if (response->is_streamed && response->status < 300) http_invite_body(connection);
  if (response->status == 101)
    response->keeps_alive = true;
  else if (!can_go_on(connection))
    response->keeps_alive = false;
  const char *fault = response_format(L, response, fields, head);
  if (fault != NULL) return fault;
  send_head(connection);
  connection->parser.expects_continue = false;
  if (response->framing != FRAMING_NO_BODY) {
    connection->is_response_whole = false;
    enter(connection, PHASE_STREAMING);
    return NULL;
  }
  http_end_response(L, connection);
  if (response->body.size > 0) {
    lua_pushvalue(L, body);
    lua_setiuservalue(L, 1, VALUE_RESPONSE_BODY);
  }
  return NULL;
}

static void send_slice(lua_State *L, Connection *connection) {
  Span *body = &connection->response.body;
  send_spans(connection, take_slice(body), SPAN(""));
  if (body->size == 0) clear_value(L, VALUE_RESPONSE_BODY);
}

void http_refuse(lua_State *L, Connection *connection, int status, const char *reason) {
  Response *response = &connection->response;
  response->status = status;
  response->keeps_alive = response->is_streamed = false;
  lua_pushfstring(L, "%s\n", reason);
  response->body.data = lua_tolstring(L, -1, &response->body.size);
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "text/plain");
  lua_setfield(L, -2, "content-type");
  (void)http_respond(L, connection, lua_gettop(L) - 1, lua_gettop(L));
  lua_pop(L, 2);
}

/* Waiting. Each step either changes the phase or the buffers and returns, or suspends the task. */

static const WaitKind request_wait = {"an HTTP request", SOURCE_PEER, .finish = http_proceed};
static const WaitKind reader_wait = {"an HTTP client to read", SOURCE_PEER, .finish = http_proceed};
static const WaitKind linger_wait = {"an HTTP client to leave", SOURCE_PEER,
                                     .finish = http_proceed};

/* Whether the client's time has run out. It starts to run, for `duration`, when first asked. */
static bool is_overdue(Connection *connection, Nanoseconds duration) {
  Nanoseconds now = loop_now(connection->stream->loop);
  if (connection->deadline == 0) {
    connection->idle_since = now;
    connection->deadline = nanoseconds_add(now, duration);
  }
  return now >= connection->deadline;
}

/* When an idle connection ends, once the listener is closed. */
static Nanoseconds grace_deadline(const Connection *connection) {
  if (connection->requests == 1) return 0;
  if (connection->idle < LAST_REQUEST_GRACE) return connection->deadline;
  return connection->idle_since + LAST_REQUEST_GRACE;
}

static void suspend(lua_State *L, Task *task, Connection *connection, List *queue,
                    const WaitKind *kind) {
  Nanoseconds deadline = connection->deadline;
  bool is_idle = kind == &request_wait && connection->parser.stage == REQUEST_ABSENT;
  if (is_idle && listener_is_closed(connection->listener)) {
    deadline = grace_deadline(connection);
  } else if (is_idle) {
    connection->closing = (Clause){.kind = kind, .subject = connection};
    wait_add(task, &connection->listener->closing, &connection->closing);
  }
  /* Not before the first request, since a TLS handshake is long enough to need a task's step. */
  connection->stream->reads_on_event = is_idle && connection->requests > 0;
  wait_until(L, task, deadline);
  wait_on(L, task, queue, kind, connection);
}

/* As stream_fill, but gives the others a turn between two reads. */
static int fill(lua_State *L, Task *task, Connection *connection, const WaitKind *kind) {
  if (connection->has_read) {
    connection->has_waited = false;
    wait_for_turn(L, task, kind, connection);
  }
  int status = stream_fill(connection->stream);
  connection->has_read = status == 0;
  return status;
}

/* Returns whether all output has left. */
static bool step_flush(lua_State *L, Task *task, Connection *connection) {
  Stream *stream = connection->stream;
  int status = stream_flush(stream);
  if (status == 0) {
    if (connection->is_sending) connection->deadline = 0;
    connection->is_sending = false;
    if (connection->response.body.size == 0) return true;
    send_slice(L, connection);
    return false;
  }
  connection->is_sending = true;
  if (status == UV_EAGAIN && !is_overdue(connection, connection->idle))
    suspend(L, task, connection, &stream->flushers, &reader_wait);
  end(connection, true);
  return false;
}

void http_parse_input(Connection *connection) {
  Stream *stream = connection->stream;
  bool was_full = stream->input.size >= MOST_READ_AHEAD;
  stream_consume(stream, parser_feed(&connection->parser, stream->input.data, stream->input.size));
  if (was_full) wait_wake_all(&stream->readers, 0);
}

void http_refuse_unfinished(Connection *connection, int status) {
  if (status == UV_EAGAIN)
    parser_refuse(&connection->parser, 408, "the request took too long");
  else
    parser_refuse(&connection->parser, 400, "the request is cut short");
}

static void parse_input(Connection *connection) {
  Parser *parser = &connection->parser;
  RequestStage stage = parser->stage;
  http_parse_input(connection);
  if (parser->stage != stage || parser->body_size - connection->mark >= BODY_PROGRESS) {
    connection->mark = parser->body_size;
    connection->deadline = 0;
  }
}

static bool is_worth_waiting(Connection *connection) {
  if (is_overdue(connection, connection->idle)) return false;
  return connection->parser.stage != REQUEST_ABSENT || !listener_is_closed(connection->listener) ||
         loop_now(connection->stream->loop) < grace_deadline(connection);
}

/* No more of the request is there to parse, and `status` says why. */
static void await_input(lua_State *L, Task *task, Connection *connection, int status) {
  if (status == UV_EAGAIN && is_worth_waiting(connection)) {
    connection->has_waited = true;
    suspend(L, task, connection, &connection->stream->readers, &request_wait);
  }
  if (connection->parser.stage == REQUEST_ABSENT || (status != UV_EAGAIN && status != UV_EOF))
    end(connection, false);
  else
    http_refuse_unfinished(connection, status);
}

static void receive_some(lua_State *L, Task *task, Connection *connection) {
  const Parser *parser = &connection->parser;
  if (connection->stream->input.size > 0) {
    parse_input(connection);
  } else if (parser->stage == REQUEST_BODY && parser->expects_continue) {
    http_invite_body(connection);
  } else {
    int status = fill(L, task, connection, &request_wait);
    if (status == 0)
      parse_input(connection);
    else
      await_input(L, task, connection, status);
  }
}

static void step_receive(lua_State *L, Task *task, Connection *connection) {
  Parser *parser = &connection->parser;
  if (!parser_is_done(parser)) receive_some(L, task, connection);
  bool wants_head = connection->defers_body && connection->phase == PHASE_RECEIVING;
  if (parser->stage < (wants_head ? REQUEST_BODY : REQUEST_COMPLETE)) return;
  connection->response = (Response){.omits_body = parser_method_is_head(parser),
                                    .is_old = parser->is_old,
                                    .keeps_alive = parser->keeps_alive};
  if (parser->stage == REQUEST_REFUSED)
    http_refuse(L, connection, parser->status, parser->reason);
  else
    enter(connection, PHASE_HANDLING);
}

static void step_discard(lua_State *L, Task *task, Connection *connection) {
  Parser *parser = &connection->parser;
  bytes_clear(&parser->body);
  receive_some(L, task, connection);
  if (parser_is_done(parser)) enter(connection, phase_after_response(connection));
}

static void step_end(Connection *connection) {
  const Parser *parser = &connection->parser;
  bool is_still_sending =
      parser->stage == REQUEST_BODY || (parser->stage == REQUEST_REFUSED && parser->status != 408);
  http_reset_parser(connection);
  if (is_still_sending) {
    (void)stream_shutdown(connection->stream);
    enter(connection, PHASE_LINGERING);
  } else {
    end(connection, false);
  }
}

static void step_linger(lua_State *L, Task *task, Connection *connection) {
  Stream *stream = connection->stream;
  stream_consume(stream, stream->input.size);
  bool is_late = is_overdue(connection, connection->idle < LINGER ? connection->idle : LINGER);
  int status = is_late ? UV_ETIMEDOUT : fill(L, task, connection, &linger_wait);
  if (status == UV_EAGAIN) suspend(L, task, connection, &stream->readers, &linger_wait);
  if (status != 0) end(connection, false);
}

static void push_head(lua_State *L, Connection *connection) {
  parser_push_head(L, &connection->parser);
  lua_getiuservalue(L, 1, VALUE_PEER);
  lua_setfield(L, -2, "peer");
  lua_getiuservalue(L, 1, VALUE_METATABLE);
  lua_setmetatable(L, -2);
  if (connection->requests < 2) connection->requests++;
}

/* A socket that was drained is not read again before its next event, and it has no events until
 * input is awaited. Without this, a first look at `request.gone` would miss a client's end. */
static void ask_for_events(Connection *connection) {
  if (!connection->has_waited && connection->stream->input.size == 0)
    (void)stream_fill(connection->stream);
  connection->has_waited = false;
}

static int give_request(lua_State *L, Connection *connection) {
  ask_for_events(connection);
  if (lua_gettop(L) == 1) {
    push_head(L, connection);
    if (connection->defers_body) return 1;
  }
  lua_pushlstring(L, connection->parser.body.data, connection->parser.body.size);
  lua_setfield(L, 2, "body");
  http_reset_parser(connection);
  return 1;
}

/* A response may stay in the batch only while its connection does nothing but wait for a request.
 */
static void await_or_release(lua_State *L, Task *task, Connection *connection) {
  Stream *stream = connection->stream;
  if (stream->input.size == 0 && fill(L, task, connection, &request_wait) == UV_EAGAIN &&
      is_worth_waiting(connection))
    await_input(L, task, connection, UV_EAGAIN);
  batch_release(&connection->outgoing);
}

int http_proceed(lua_State *L, Task *task) {
  Connection *connection = lua_touserdata(L, 1);
  connection->has_read = connection->stream->reads_on_event = false;
  if (batch_holds(&connection->outgoing)) await_or_release(L, task, connection);
  while (connection->phase != PHASE_HANDLING) {
    if (connection->phase == PHASE_ENDED) return 0;
    if (!step_flush(L, task, connection)) continue;
    switch (connection->phase) {
    case PHASE_RECEIVING:
    case PHASE_BUFFERING: step_receive(L, task, connection); break;
    case PHASE_DISCARDING: step_discard(L, task, connection); break;
    case PHASE_ENDING: step_end(connection); break;
    default: step_linger(L, task, connection);
    }
  }
  return give_request(L, connection);
}

int http_buffer_body(lua_State *L, Task *task) {
  Connection *connection = lua_touserdata(L, 1);
  parser_limit_body(&connection->parser, connection->limits.body);
  enter(connection, PHASE_BUFFERING);
  return http_proceed(L, task);
}

#endif

/* One connection of an HTTP server. lull/http.lua calls `receive` and `reply` in turn, with the
 * handler between them. Only `receive` and `__close` wait, and both do so in `proceed`. */
#include "bindings/core/library.h"
#include "bindings/core/openers.h"

#ifdef LULL_HAVE_LLHTTP
#include "bindings/core/arguments.h"
#include "bindings/io/http/parser.h"
#include "bindings/io/http/response.h"
#include "bindings/io/net/listener.h"
#include "runtime/base/traceback.h"

/* A client earns another `idle` seconds by sending this much of a body. */
#define PROGRESS ((size_t)4096)

/* A response's body leaves its Lua string a slice at a time, so a client that does not read costs
 * a copy of one slice at most. It has `idle` seconds to make room for each. */
#define SLICE ((size_t)64 * 1024)

/* How long a client may go on sending after the last response. To close on unread input would
 * reset the connection, and could destroy that response before the client had read it. */
#define LINGER (2 * SECOND)

typedef enum Phase {
  PHASE_RECEIVING,
  PHASE_HANDLING,
  PHASE_ENDING, /* the last response is being sent */
  PHASE_LINGERING,
  PHASE_ENDED
} Phase;

/* The user values of a connection. VALUE_BODY keeps alive what `response.body` points into. */
enum { VALUE_STREAM = 1, VALUE_LISTENER, VALUE_HANDLER, VALUE_PEER, VALUE_BODY };

typedef struct Connection {
  const ObjectType *type;
  Stream *stream;
  Listener *listener;
  Phase phase;
  Nanoseconds idle;
  Nanoseconds deadline; /* 0 until the next wait sets it */
  size_t mark;          /* the size of the request's body at the last progress */
  bool is_sending;      /* the deadline is for the output to leave */
  bool has_read;        /* since the task last suspended */
  Clause closing;
  Parser parser;
  Response response; /* its body is the part that the stream has not been given */
  Bytes head;
  DateField date;
} Connection;

static const ObjectType connection_type;

/* Sending */

static void enter(Connection *connection, Phase phase) {
  connection->phase = phase;
  connection->deadline = 0;
  connection->mark = 0;
}

static void end(Connection *connection, bool abort) {
  if (!abort) (void)stream_shutdown(connection->stream);
  stream_close(connection->stream, abort);
  enter(connection, PHASE_ENDED);
}

/* A failure to send shows in the next stream_flush. */
static void send_spans(Connection *connection, Span head, Span body) {
  uv_buf_t pieces[] = {{.base = (char *)head.data, .len = head.size},
                       {.base = (char *)body.data, .len = body.size}};
  (void)stream_send(connection->stream, pieces, body.size > 0 ? 2 : 1);
}

static Span take_slice(Span *body) {
  Span slice = {body->data, body->size < SLICE ? body->size : SLICE};
  if (slice.size > 0) *body = (Span){body->data + slice.size, body->size - slice.size};
  return slice;
}

/* Pops the string or nil that the connection is to keep alive. */
static void hold_body(lua_State *L) { lua_setiuservalue(L, 1, VALUE_BODY); }

/* Begins to send connection->response, whose body is the value at `body`; or returns why the fields
 * at `index` cannot be sent. */
static const char *send_response(lua_State *L, Connection *connection, int body, int index) {
  Response *response = &connection->response;
  Bytes *head = &connection->head;
  bytes_clear(head);
  if (listener_is_closed(connection->listener)) response->keeps_alive = false;
  const char *fault = response_format(L, response, index, &connection->date, head);
  if (fault != NULL) return fault;
  send_spans(connection, (Span){head->data, head->size}, take_slice(&response->body));
  bytes_clear(head);
  if (response->body.size > 0) {
    lua_pushvalue(L, body);
    hold_body(L);
  }
  enter(connection, response->keeps_alive ? PHASE_RECEIVING : PHASE_ENDING);
  return NULL;
}

static void send_slice(lua_State *L, Connection *connection) {
  Span *body = &connection->response.body;
  send_spans(connection, take_slice(body), SPAN(""));
  if (body->size > 0) return;
  lua_pushnil(L);
  hold_body(L);
}

static void send_error(lua_State *L, Connection *connection, int status, const char *reason) {
  Response *response = &connection->response;
  response->status = status;
  response->keeps_alive = false;
  lua_pushfstring(L, "%s\n", reason);
  response->body.data = lua_tolstring(L, -1, &response->body.size);
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "text/plain");
  lua_setfield(L, -2, "content-type");
  (void)send_response(L, connection, lua_gettop(L) - 1, lua_gettop(L));
  lua_pop(L, 2);
}

/* Waiting. Each step either changes the phase or the buffers and returns, or suspends the task. */

static int proceed(lua_State *L, Task *task);

static const WaitKind request_wait = {"an HTTP request", SOURCE_PEER, .finish = proceed};
static const WaitKind reader_wait = {"an HTTP client to read", SOURCE_PEER, .finish = proceed};
static const WaitKind linger_wait = {"an HTTP client to leave", SOURCE_PEER, .finish = proceed};

/* Whether the client's time has run out. It starts to run, for `duration`, when first asked. */
static bool is_overdue(Connection *connection, Nanoseconds duration) {
  Nanoseconds now = loop_now(connection->stream->loop);
  if (connection->deadline == 0) connection->deadline = nanoseconds_add(now, duration);
  return now >= connection->deadline;
}

static void suspend(lua_State *L, Task *task, Connection *connection, List *line,
                    const WaitKind *kind) {
  if (kind == &request_wait && connection->parser.stage == REQUEST_ABSENT) {
    connection->closing = (Clause){.kind = kind, .subject = connection};
    wait_add(task, &connection->listener->closing, &connection->closing);
  }
  wait_until(L, task, connection->deadline);
  wait_on(L, task, line, kind, connection);
}

/* As stream_fill, but gives the others a turn between two reads. */
static int fill(lua_State *L, Task *task, Connection *connection, const WaitKind *kind) {
  if (connection->has_read) wait_for_turn(L, task, kind, connection);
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

static void parse_input(Connection *connection) {
  Parser *parser = &connection->parser;
  Stream *stream = connection->stream;
  RequestStage stage = parser->stage;
  stream_consume(stream, parser_feed(parser, stream->input.data, stream->input.size));
  if (parser->stage != stage || parser->body.size - connection->mark >= PROGRESS) {
    connection->mark = parser->body.size;
    connection->deadline = 0;
  }
  if (parser->stage == REQUEST_BODY && parser->expects_continue) {
    parser->expects_continue = false;
    send_spans(connection, SPAN("HTTP/1.1 100 Continue\r\n\r\n"), SPAN(""));
  }
}

/* No more of the request is there to parse, and `status` says why. */
static void await_input(lua_State *L, Task *task, Connection *connection, int status) {
  Parser *parser = &connection->parser;
  bool is_idle = parser->stage == REQUEST_ABSENT;
  if (status == UV_EAGAIN && !is_overdue(connection, connection->idle) &&
      !(is_idle && listener_is_closed(connection->listener)))
    suspend(L, task, connection, &connection->stream->readers, &request_wait);
  if (is_idle || (status != UV_EAGAIN && status != UV_EOF))
    end(connection, false);
  else if (status == UV_EOF)
    parser_refuse(parser, 400, "the request is cut short");
  else
    parser_refuse(parser, 408, "the request took too long");
}

static void step_receive(lua_State *L, Task *task, Connection *connection) {
  Parser *parser = &connection->parser;
  int status = connection->stream->input.size > 0 ? 0 : fill(L, task, connection, &request_wait);
  if (status == 0)
    parse_input(connection);
  else
    await_input(L, task, connection, status);
  if (!parser_is_done(parser)) return;
  connection->response = (Response){.omits_body = parser_method_is_head(parser),
                                    .is_old = parser->is_old,
                                    .keeps_alive = parser->keeps_alive};
  if (parser->stage == REQUEST_REFUSED)
    send_error(L, connection, parser->status, parser->reason);
  else
    enter(connection, PHASE_HANDLING);
}

static void step_end(Connection *connection) {
  Stream *stream = connection->stream;
  Parser *parser = &connection->parser;
  bool has_more = (parser->stage == REQUEST_REFUSED && parser->status != 408) ||
                  stream->input.size > 0 || stream_fill(stream) == 0;
  parser_reset(parser, parser->limits);
  if (has_more) {
    (void)stream_shutdown(stream);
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

/* Returns the next request, or nothing once the connection has ended. */
static int proceed(lua_State *L, Task *task) {
  Connection *connection = lua_touserdata(L, 1);
  connection->has_read = false;
  while (connection->phase != PHASE_HANDLING) {
    if (connection->phase == PHASE_ENDED) return 0;
    if (!step_flush(L, task, connection)) continue;
    switch (connection->phase) {
    case PHASE_RECEIVING: step_receive(L, task, connection); break;
    case PHASE_ENDING: step_end(connection); break;
    default: step_linger(L, task, connection);
    }
  }
  parser_push_request(L, &connection->parser);
  parser_reset(&connection->parser, connection->parser.limits);
  lua_getiuservalue(L, 1, VALUE_PEER);
  lua_setfield(L, -2, "peer");
  return 1;
}

/* Methods */

static int connection_receive(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  if (connection->phase == PHASE_HANDLING) raise_misuse(L, "the last request has had no reply");
  return proceed(L, wait_enter(L));
}

/* The handler has returned, so the line to blame is the one where it begins. */
static int refuse_reply(lua_State *L, const char *fault) {
  lua_Debug handler;
  if (lua_getiuservalue(L, 1, VALUE_HANDLER) == LUA_TFUNCTION && lua_getinfo(L, ">S", &handler) &&
      handler.linedefined > 0)
    lua_pushfstring(L, "%s:%d: ", handler.short_src, handler.linedefined);
  else
    lua_pushliteral(L, "");
  lua_pushfstring(L, "%sbad response from the handler of 'serve' (%s)", lua_tostring(L, -1), fault);
  return lua_error(L);
}

/* Reads `status, body, headers` from index 2 on. Returns as fields_visit. */
static const char *read_reply(lua_State *L, Response *response) {
  if (lua_type(L, 2) != LUA_TNUMBER)
    return lua_pushfstring(L, "status: integer expected, got %s", luaL_typename(L, 2));
  lua_Integer status = lua_tointeger(L, 2);
  if (status < 200 || status > 599)
    return lua_pushfstring(L, "status %s is not from 200 to 599", lua_tostring(L, 2));
  response->status = (int)status;
  response->body.data = lua_tolstring(L, 3, &response->body.size);
  if (response->body.data == NULL && !lua_isnil(L, 3))
    return lua_pushfstring(L, "body: string expected, got %s", luaL_typename(L, 3));
  if (!lua_istable(L, 4) && !lua_isnil(L, 4))
    return lua_pushfstring(L, "headers: table expected, got %s", luaL_typename(L, 4));
  return NULL;
}

static int connection_reply(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  if (connection->phase != PHASE_HANDLING) raise_misuse(L, "there is no request to reply to");
  lua_settop(L, 4);
  const char *fault = read_reply(L, &connection->response);
  if (fault == NULL) fault = send_response(L, connection, 3, lua_istable(L, 4) ? 4 : 0);
  return fault != NULL ? refuse_reply(L, fault) : 0;
}

static int connection_collect(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  parser_reset(&connection->parser, connection->parser.limits);
  bytes_clear(&connection->head);
  enter(connection, PHASE_ENDED);
  return 0;
}

/* An error that unwinds from the handler is answered on its way to whoever prints it. */
static int connection_close(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  Loop *loop = loop_of(L);
  if (connection->phase != PHASE_HANDLING || !wait_is_possible(L, loop) ||
      task_is_cancelled(loop_current(loop)))
    return connection_collect(L);
  parser_reset(&connection->parser, connection->parser.limits);
  send_error(L, connection, 500, "internal server error");
  return proceed(L, loop_current(loop));
}

static const luaL_Reg connection_methods[] = {
    {"receive", connection_receive}, {"reply", connection_reply}, {NULL, NULL}};
static const luaL_Reg connection_metamethods[] = {
    {"__close", connection_close}, {"__gc", connection_collect}, {NULL, NULL}};
static const ObjectType connection_type = {.name = "lull.http.Connection",
                                           .methods = connection_methods,
                                           .metamethods = connection_metamethods};

/* connection(stream, listener, handler, peer, max_header, max_body, idle) */
static int server_connection(lua_State *L) {
  Stream *stream = object_check(L, VALUE_STREAM, &stream_type);
  Listener *listener = object_check(L, VALUE_LISTENER, &listener_type);
  RequestLimits limits = {(size_t)argument_integer(L, 5, 1, LUA_MAXINTEGER),
                          (size_t)argument_integer(L, 6, 0, LUA_MAXINTEGER)};
  Nanoseconds idle = argument_duration(L, 7);
  Connection *connection = object_new(L, &connection_type, sizeof *connection, VALUE_BODY);
  connection->stream = stream;
  connection->listener = listener;
  connection->idle = idle;
  parser_reset(&connection->parser, limits);
  for (int value = 1; value <= VALUE_PEER; value++) {
    lua_pushvalue(L, value);
    lua_setiuservalue(L, -2, value);
  }
  return 1;
}

int open_http_server(lua_State *L) {
  static const luaL_Reg functions[] = {{"connection", server_connection}, {NULL, NULL}};
  lua_newtable(L);
  functions_register(L, functions);
  return 1;
}

#else

int open_http_server(lua_State *L) { library_left_out(L, "the HTTP server", "node-llhttp"); }

#endif

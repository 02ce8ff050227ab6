/* "native.http_server": the functions with which lull/http_server.lua drives a connection. */
#include "bindings/core/library.h"
#include "bindings/core/openers.h"

#ifdef LULL_HAVE_LLHTTP
#include "bindings/core/arguments.h"
#include "bindings/io/http/body_stream.h"
#include "runtime/base/traceback.h"

#define BALLAST_BYTES ((size_t)1024 * 1024)

static const ObjectType connection_type;

static Connection *check_handling(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  if (connection->phase != PHASE_HANDLING) raise_misuse(L, "no request awaits a response");
  return connection;
}

/* Receiving */

/* receive(connection) gives the next request, or nothing once the connection has ended. */
static int server_receive(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  if (connection->phase == PHASE_HANDLING || connection->phase == PHASE_STREAMING)
    raise_misuse(L, "the last request has had no whole response");
  Task *task = wait_enter(L);
  lua_settop(L, 1);
  return http_proceed(L, task);
}

/* buffer_body(connection, request) makes a deferred body a string. It gives the request, or nothing
 * if that was refused. */
static int server_buffer_body(lua_State *L) {
  check_handling(L);
  luaL_checktype(L, 2, LUA_TTABLE);
  Task *task = wait_enter(L);
  lua_settop(L, 2);
  return http_buffer_body(L, task);
}

/* stream_body(connection, request, limit) does the same, but makes it a Stream. */
static int server_stream_body(lua_State *L) {
  Connection *connection = check_handling(L);
  Parser *parser = &connection->parser;
  parser_limit_body(parser, (size_t)argument_integer(L, 3, 0, LUA_MAXINTEGER));
  if (parser->stage == REQUEST_REFUSED) {
    http_refuse(L, connection, parser->status, parser->reason);
    return 0;
  }
  lua_settop(L, 2);
  body_stream_push_request(L, connection);
  lua_setfield(L, 2, "body");
  return 1;
}

/* gone(connection) gives an Event that is set when the client leaves or the connection ends. */
static int server_gone(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  if (lua_getiuservalue(L, 1, VALUE_GONE) != LUA_TNIL) return 1;
  Event *event = event_push_for_peer(L);
  if (connection->gone.event != NULL) return server_gone(L); /* a finalizer has just made one */
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, 1, VALUE_GONE);
  connection->gone.event = event;
  if (connection->phase == PHASE_ENDED)
    event_set(event);
  else
    gone_watch_start(&connection->gone, connection->stream, event);
  return 1;
}

/* Responding. A reply's stack is the connection and what the handler returned. */

enum { STATUS = 2, BODY, HEADERS };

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

/* See lull/http_upgrade.lua. */
static bool is_upgrade(lua_State *L) {
  if (luaL_getmetafield(L, BODY, "__name") == LUA_TNIL) return false;
  bool is_named = lua_isstring(L, -1) && strcmp(lua_tostring(L, -1), "lull.http.Upgrade") == 0;
  lua_pop(L, 1);
  return is_named;
}

/* Returns as fields_visit. */
static const char *read_reply(lua_State *L, Response *response) {
  if (lua_type(L, STATUS) != LUA_TNUMBER)
    return lua_pushfstring(L, "status: integer expected, got %s", luaL_typename(L, STATUS));
  lua_Integer status = lua_tointeger(L, STATUS);
  if ((status < 200 || status > 599) && !(status == 101 && is_upgrade(L)))
    return lua_pushfstring(L, "status %s is not from 200 to 599", lua_tostring(L, STATUS));
  response->status = (int)status;
  response->body.data = lua_tolstring(L, BODY, &response->body.size);
  response->is_streamed = response->body.data == NULL && !lua_isnil(L, BODY) && status != 101;
  if (response->is_streamed && !object_test(L, BODY, &stream_type) && !value_is_callable(L, BODY))
    return lua_pushfstring(L, "body: string expected, got %s", luaL_typename(L, BODY));
  if (!lua_istable(L, HEADERS) && !lua_isnil(L, HEADERS))
    return lua_pushfstring(L, "headers: table expected, got %s", luaL_typename(L, HEADERS));
  return NULL;
}

static bool can_upgrade(const Connection *connection) {
  RequestStage stage = connection->parser.stage;
  return !connection->response.is_old && (stage == REQUEST_ABSENT || stage == REQUEST_COMPLETE);
}

/* reply(connection, status, body, headers) sends the head. For a string it gives nothing. It gives
 * any other body back, and then the Stream to write that to, unless the response has no body. */
static int server_reply(lua_State *L) {
  Connection *connection = check_handling(L);
  Response *response = &connection->response;
  lua_settop(L, HEADERS);
  const char *fault = read_reply(L, response);
  if (fault == NULL && response->status == 101 && !can_upgrade(connection)) {
    http_refuse(L, connection, 400, "only a whole request of HTTP/1.1 can be upgraded");
    return 0;
  }
  if (fault == NULL)
    fault = http_respond(L, connection, BODY, lua_istable(L, HEADERS) ? HEADERS : 0);
  if (fault != NULL) {
    Stream *source = object_test(L, BODY, &stream_type);
    if (source != NULL) stream_close(source, false);
    return refuse_reply(L, fault);
  }
  if (!response->is_streamed && response->status != 101) return 0;
  lua_settop(L, BODY);
  if (connection->phase != PHASE_STREAMING) return 1;
  body_stream_push_response(L, connection);
  return 2;
}

/* finish(connection) ends a streamed response, and raises if it broke its stated length. */
static int server_finish(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  if (connection->phase != PHASE_STREAMING) return 0;
  http_end_response(L, connection);
  if (connection->length_fault == NULL) return 0;
  return refuse_reply(L, connection->length_fault);
}

/* Whether the client is to blame, if reading the request's body has failed. */
static int server_is_refused(lua_State *L) {
  const Connection *connection = object_check(L, 1, &connection_type);
  lua_pushboolean(L, connection->parser.stage == REQUEST_REFUSED);
  return 1;
}

static int server_awaits_reply(lua_State *L) {
  const Connection *connection = object_check(L, 1, &connection_type);
  lua_pushboolean(L, connection->phase == PHASE_HANDLING);
  return 1;
}

/* A handler that failed over a bad body is answered for with the refusal of that body. */
static void answer_failure(lua_State *L, Connection *connection) {
  const Parser *parser = &connection->parser;
  if (connection->phase == PHASE_STREAMING)
    http_end_response(L, connection);
  else if (connection->phase == PHASE_HANDLING && parser->stage == REQUEST_REFUSED)
    http_refuse(L, connection, parser->status, parser->reason);
  else if (connection->phase == PHASE_HANDLING)
    http_refuse(L, connection, 500, "internal server error");
}

/* fail(connection) ends the response of a handler that has raised, whatever came of it. */
static int server_fail(lua_State *L) {
  answer_failure(L, object_check(L, 1, &connection_type));
  return 0;
}

/* abandon(connection) ends a connection whose response was cancelled, if it was. */
static int server_abandon(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  if (connection->phase == PHASE_HANDLING || connection->phase == PHASE_STREAMING)
    http_release_connection(L, connection);
  return 0;
}

/* The connection itself */

static int connection_collect(lua_State *L) {
  http_release_connection(L, object_check(L, 1, &connection_type));
  return 0;
}

/* An error that unwinds from the handler is answered on its way to whoever prints it. */
static int connection_close(lua_State *L) {
  Connection *connection = object_check(L, 1, &connection_type);
  Loop *loop = loop_of(L);
  if (connection->phase != PHASE_HANDLING || lua_isnoneornil(L, 2) || !wait_is_possible(L, loop) ||
      task_is_cancelled(loop_current(loop)))
    return connection_collect(L);
  answer_failure(L, connection);
  return http_proceed(L, loop_current(loop));
}

static const luaL_Reg connection_metamethods[] = {
    {"__close", connection_close}, {"__gc", connection_collect}, {NULL, NULL}};
static const ObjectType connection_type = {.name = "lull.http.Connection",
                                           .metamethods = connection_metamethods};

/* connection(stream, listener, handler, peer, metatable, max_header, max_body, idle, defers_body)
 */
static int server_connection(lua_State *L) {
  Stream *stream = object_check(L, VALUE_STREAM, &stream_type);
  Listener *listener = object_check(L, VALUE_LISTENER, &listener_type);
  luaL_checktype(L, VALUE_METATABLE, LUA_TTABLE);
  RequestLimits limits = {(size_t)argument_integer(L, 6, 1, LUA_MAXINTEGER),
                          (size_t)argument_integer(L, 7, 0, LUA_MAXINTEGER)};
  Nanoseconds idle = argument_duration(L, 8);
  bool defers_body = lua_toboolean(L, 9);
  Batch *batch = batch_of(L);
  Connection *connection = object_new(L, &connection_type, sizeof *connection, VALUE_COUNT);
  connection->outgoing = (Outgoing){.batch = batch, .stream = stream};
  list_init(&connection->outgoing.link);
  connection->stream = stream;
  connection->listener = listener;
  connection->limits = limits;
  connection->idle = idle;
  connection->defers_body = defers_body;
  http_reset_parser(connection);
  for (int value = 1; value <= VALUE_METATABLE; value++) {
    lua_pushvalue(L, value);
    lua_setiuservalue(L, -2, value);
  }
  return 1;
}

/* Lua marks its whole heap each time that has doubled, which in a small server is every few dozen
 * requests. A block that counts as part of the heap makes that rarer. It is never touched, so it
 * costs no memory but the garbage that it lets gather. */
static void add_ballast(lua_State *L) {
  static const char key = 0;
  lua_newuserdatauv(L, BALLAST_BYTES, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
}

int open_http_server(lua_State *L) {
  static const luaL_Reg functions[] = {{"connection", server_connection},
                                       {"receive", server_receive},
                                       {"buffer_body", server_buffer_body},
                                       {"stream_body", server_stream_body},
                                       {"gone", server_gone},
                                       {"reply", server_reply},
                                       {"finish", server_finish},
                                       {"is_refused", server_is_refused},
                                       {"awaits_reply", server_awaits_reply},
                                       {"fail", server_fail},
                                       {"abandon", server_abandon},
                                       {NULL, NULL}};
  add_ballast(L);
  lua_newtable(L);
  functions_register(L, functions);
  return 1;
}

#else

int open_http_server(lua_State *L) { library_left_out(L, "the HTTP server", "node-llhttp"); }

#endif

#ifdef LULL_HAVE_WSLAY
#include "bindings/io/websocket/socket.h"

#include "bindings/core/arguments.h"
#include "bindings/io/websocket/endpoint.h"
#include "runtime/base/text.h"

/* A close frame's payload is the code and the reason. */
#define REASON_LIMIT (CONTROL_PAYLOAD_LIMIT - 2)

/* The user values of a socket. */
enum { VALUE_STREAM = 1, VALUE_PROTOCOL, VALUE_GONE };

/* The stack of a send, and of a receive, which is all their state. */
enum { SELF = 1, DATA, OPCODE };
enum { IS_ITERATING = 2 };

typedef struct Socket {
  const ObjectType *type;
  bool is_closed; /* by its user */
  Endpoint endpoint;
} Socket;

static const ObjectType socket_type;

static Endpoint *endpoint_of(lua_State *L) {
  return &((Socket *)lua_touserdata(L, SELF))->endpoint;
}

static int wait_in(lua_State *L, Task *task, List *queue, const WaitKind *kinds) {
  Endpoint *endpoint = endpoint_of(L);
  return wait_on(L, task, queue, &kinds[endpoint->stream->source], endpoint);
}

static int succeed(lua_State *L) {
  lua_pushboolean(L, true);
  return 1;
}

static int fail_as_closed(lua_State *L, const char *code) {
  const Endpoint *endpoint = endpoint_of(L);
  const Messages *messages = &endpoint->messages;
  const char *name = endpoint->stream->name;
  if (messages->close_code == 0)
    return io_error_push_as(L, code, "%s: the WebSocket is closed", name);
  char reason[REASON_LIMIT + 1];
  text_fit(reason, sizeof reason, REASON_LIMIT, messages->close_reason,
           messages->close_reason_size);
  return io_error_push_as(L, code, "%s: the WebSocket is closed (%d%s%s)", name,
                          messages->close_code, reason[0] != '\0' ? ": " : "", reason);
}

/* Receiving. A message leaves the queue only once Lua has it, so a cancellation loses none. */

static int give_message(lua_State *L, Endpoint *endpoint) {
  WholeMessage message = messages_first(&endpoint->messages);
  lua_pushlstring(L, message.data, message.size);
  lua_pushstring(L, message.is_text ? "text" : "binary");
  messages_drop_first(&endpoint->messages);
  endpoint_on_receive(endpoint, false);
  return 2;
}

static int continue_receive(lua_State *L, Task *task) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "a WebSocket message", .finish = continue_receive);
  Endpoint *endpoint = endpoint_of(L);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  if (endpoint->messages.ready == 0) endpoint_on_receive(endpoint, true);
  if (endpoint->messages.ready > 0) return give_message(L, endpoint);
  if (endpoint->messages.close_code == 0) return wait_in(L, task, &endpoint->receivers, kinds);
  if (!lua_toboolean(L, IS_ITERATING)) return fail_as_closed(L, "EOF");
  lua_pushnil(L);
  return 1;
}

static int begin_receive(lua_State *L, bool is_iterating) {
  object_check(L, SELF, &socket_type);
  Task *task = wait_enter(L);
  lua_settop(L, SELF);
  lua_pushboolean(L, is_iterating);
  return continue_receive(L, task);
}

static int method_receive(lua_State *L) { return begin_receive(L, false); }

static int next_message(lua_State *L) {
  lua_settop(L, 0);
  lua_pushvalue(L, lua_upvalueindex(3));
  return begin_receive(L, true);
}

static int method_messages(lua_State *L) {
  object_check(L, SELF, &socket_type);
  lua_settop(L, SELF);
  function_push(L, "messages", next_message, 1);
  return 1;
}

/* Sending. One message leaves at a time, and the stream gets the whole of it at once, so a
 * cancellation tears none. The others wait with their bytes still in Lua. */

static int fail_to_send(lua_State *L, int error) {
  Socket *socket = lua_touserdata(L, SELF);
  if (endpoint_can_send(&socket->endpoint) && error < 0 && error != UV_EAGAIN)
    return stream_failure(L, socket->endpoint.stream, error);
  return fail_as_closed(L, socket->is_closed ? io_error_code(IO_ERROR_CLOSED) : "EPIPE");
}

static int finish_send(lua_State *L, Task *task) {
  if (task->outcome == MESSAGE_SENT) return succeed(L);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return fail_to_send(L, stream_flush(endpoint_of(L)->stream));
}

static int send_now(lua_State *L, Task *task) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "a WebSocket's peer to read", .finish = finish_send);
  Endpoint *endpoint = endpoint_of(L);
  if (!endpoint_can_send(endpoint)) return fail_to_send(L, 0);
  size_t size = 0;
  const char *data = lua_tolstring(L, DATA, &size);
  int status = endpoint_send(endpoint, (int)lua_tointeger(L, OPCODE), data, size);
  if (status == UV_EAGAIN) return wait_in(L, task, &endpoint->flushers, kinds);
  return status == 0 ? succeed(L) : fail_to_send(L, status);
}

static int finish_turn(lua_State *L, Task *task) {
  Endpoint *endpoint = endpoint_of(L);
  if (endpoint->next_sender == task) endpoint->next_sender = NULL;
  if (!task_is_cancelled(task)) return send_now(L, task);
  endpoint_pass_turn(endpoint);
  wait_raise_cancellation(L, task);
}

static int begin_send(lua_State *L, int opcode) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "an earlier WebSocket message to leave", .finish = finish_turn);
  Socket *socket = object_check(L, SELF, &socket_type);
  Endpoint *endpoint = &socket->endpoint;
  size_t size = 0;
  const char *data = argument_bytes(L, DATA, &size);
  if (opcode == WSLAY_TEXT_FRAME && !utf8_is_valid(data, size))
    argument_error(L, DATA, "the text is not UTF-8; use send_binary");
  Task *task = wait_enter(L);
  lua_settop(L, DATA);
  lua_pushinteger(L, opcode);
  endpoint_resume(endpoint);
  bool must_wait = endpoint_is_busy(endpoint) || !list_is_empty(&endpoint->senders);
  if (must_wait && endpoint_can_send(endpoint)) return wait_in(L, task, &endpoint->senders, kinds);
  return send_now(L, task);
}

static int method_send(lua_State *L) { return begin_send(L, WSLAY_TEXT_FRAME); }
static int method_send_binary(lua_State *L) { return begin_send(L, WSLAY_BINARY_FRAME); }

/* Closing. */

static int abandon(lua_State *L, int code, const char *reason, size_t size) {
  Socket *socket = lua_touserdata(L, SELF);
  socket->is_closed = true;
  if (socket->endpoint.stream != NULL) endpoint_abandon(&socket->endpoint, code, reason, size);
  return succeed(L);
}

static void give_up_closing(Clause *clause) {
  endpoint_abandon(clause->subject, WSLAY_CODE_GOING_AWAY, "", 0);
}

static int finish_close(lua_State *L, Task *task) {
  int error = endpoint_of(L)->error;
  if (error == 0) return succeed(L);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return fail_as_closed(L, io_error_code(error));
}

static bool is_cancelled(lua_State *L) {
  const Task *task = loop_current(loop_of(L));
  return task != NULL && task_is_cancelled(task);
}

static int close_socket(lua_State *L, int code, const char *reason, size_t size) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "a WebSocket to close", .finish = finish_close,
                        .undo = give_up_closing);
  Socket *socket = lua_touserdata(L, SELF);
  Endpoint *endpoint = &socket->endpoint;
  if (endpoint->phase == PHASE_ENDED || is_cancelled(L) || !wait_is_possible(L, loop_of(L)))
    return abandon(L, code, reason, size);
  Task *task = wait_check(L);
  socket->is_closed = true;
  endpoint_close(endpoint, code, reason, size);
  if (endpoint->phase == PHASE_ENDED) return finish_close(L, task);
  return wait_in(L, task, &endpoint->closers, kinds);
}

static int method_close(lua_State *L) {
  object_check(L, SELF, &socket_type);
  lua_Integer code = WSLAY_CODE_NORMAL_CLOSURE;
  if (!lua_isnoneornil(L, 2)) code = argument_integer(L, 2, LUA_MININTEGER, LUA_MAXINTEGER);
  if (!close_code_is_valid(code))
    argument_error(L, 2, "1000 to 1003, 1007 to 1014 or 3000 to 4999 expected, got %I", code);
  size_t size = 0;
  const char *reason = lua_isnoneornil(L, 3) ? "" : argument_bytes(L, 3, &size);
  if (size > REASON_LIMIT) argument_error(L, 3, "the reason is longer than %d bytes", REASON_LIMIT);
  if (!utf8_is_valid(reason, size)) argument_error(L, 3, "the reason is not UTF-8");
  return close_socket(L, (int)code, reason, size);
}

/* An error is not held up for the peer's answer. */
static int leave_block(lua_State *L) {
  object_check(L, SELF, &socket_type);
  if (is_cancelled(L)) return abandon(L, WSLAY_CODE_GOING_AWAY, "", 0);
  if (!lua_isnoneornil(L, 2)) return abandon(L, WSLAY_CODE_INTERNAL_SERVER_ERROR, "", 0);
  return close_socket(L, WSLAY_CODE_NORMAL_CLOSURE, "", 0);
}

static int collect(lua_State *L) {
  object_check(L, SELF, &socket_type);
  return abandon(L, WSLAY_CODE_GOING_AWAY, "", 0);
}

/* The type. */

static int get_field(lua_State *L) {
  const Socket *socket = object_check(L, SELF, &socket_type);
  const Messages *messages = &socket->endpoint.messages;
  const char *key = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
  if (strcmp(key, "protocol") == 0)
    lua_getiuservalue(L, SELF, VALUE_PROTOCOL);
  else if (strcmp(key, "close_code") == 0 && messages->close_code != 0)
    lua_pushinteger(L, messages->close_code);
  else if (strcmp(key, "close_reason") == 0 && messages->close_code != 0)
    lua_pushlstring(L, messages->close_reason, messages->close_reason_size);
  else
    lua_pushnil(L);
  return 1;
}

static int describe(lua_State *L) {
  const Socket *socket = object_check(L, SELF, &socket_type);
  const Endpoint *endpoint = &socket->endpoint;
  return handle_describe(L, socket_type.name, endpoint->stream->name,
                         endpoint->phase != PHASE_OPEN);
}

static const luaL_Reg methods[] = {{"send", method_send},       {"send_binary", method_send_binary},
                                   {"receive", method_receive}, {"messages", method_messages},
                                   {"close", method_close},     {NULL, NULL}};

static const luaL_Reg metamethods[] = {{"__index", get_field},
                                       {"__close", leave_block},
                                       {"__gc", collect},
                                       {"__tostring", describe},
                                       {NULL, NULL}};

static const ObjectType socket_type = {
    .name = "lull.WebSocket", .methods = methods, .metamethods = metamethods};

int websocket_open(lua_State *L) {
  Stream *stream = object_check(L, 1, &stream_type);
  uint64_t max_message = (uint64_t)argument_integer(L, 3, 0, LUA_MAXINTEGER);
  Nanoseconds ping_interval = argument_duration(L, 4);
  wait_check(L);
  lua_settop(L, 6);
  Socket *socket = object_new(L, &socket_type, sizeof *socket, VALUE_GONE);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, VALUE_STREAM);
  lua_pushvalue(L, 5);
  lua_setiuservalue(L, -2, VALUE_PROTOCOL);
  lua_pushvalue(L, 6);
  lua_setiuservalue(L, -2, VALUE_GONE);
  socket->endpoint.gone = event_test(L, 6);
  frames_init(L, &socket->endpoint.frames, lua_toboolean(L, 2));
  endpoint_start(&socket->endpoint, stream, max_message, ping_interval > 0 ? ping_interval : NEVER);
  return 1;
}

#endif

/* The methods that write and close, and the type itself.
 *
 * One write is under way at a time. The others wait in `writers` with their bytes still in Lua, so
 * however many are cancelled, the stream holds the rest of one at most. */
#include "bindings/core/arguments.h"
#include "bindings/io/stream/read.h"

static int succeed(lua_State *L) {
  lua_pushboolean(L, true);
  return 1;
}

static int flush_error(const Stream *stream) {
  return stream->output_error < 0 ? stream->output_error : IO_ERROR_CLOSED;
}

static int wait_in(lua_State *L, Task *task, Stream *stream, List *line, const WaitKind *kinds) {
  return wait_on(L, task, line, &kinds[stream->source], stream);
}

/* Writing. A write's stack is the stream and its strings; a shutdown's is the stream and nil. */

static bool is_shutdown(lua_State *L) { return lua_type(L, 2) == LUA_TNIL; }

static int end_output(lua_State *L, Stream *stream, int status) {
  if (status < 0) return stream_failure(L, stream, status);
  if (is_shutdown(L) && stream->transport != NULL && stream->transport->kind->shutdown == NULL) {
    stream_close(stream, false);
  }
  return succeed(L);
}

static int finish_output(lua_State *L, Task *task) {
  Stream *stream = wait_subject(task);
  if (task->outcome == STREAM_FLUSHED) return end_output(L, stream, 0);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return end_output(L, stream, flush_error(stream));
}

static int send_arguments(lua_State *L, Stream *stream) {
  uv_buf_t pieces[STREAM_PIECES];
  int count = lua_gettop(L) - 1;
  for (int index = 0; index < count; index++) {
    size_t size = 0;
    char *data = (char *)lua_tolstring(L, index + 2, &size);
    pieces[index] = (uv_buf_t){.base = data, .len = size};
  }
  return stream_send(stream, pieces, (size_t)count);
}

static int begin_output(lua_State *L, Task *task, Stream *stream) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "a stream to take output", .finish = finish_output);
  int status = is_shutdown(L) ? stream_shutdown(stream) : send_arguments(L, stream);
  if (status == UV_EAGAIN) return wait_in(L, task, stream, &stream->flushers, kinds);
  stream_pass_turn(stream);
  return end_output(L, stream, status);
}

static int finish_turn(lua_State *L, Task *task) {
  Stream *stream = wait_subject(task);
  if (stream->next_writer == task) stream->next_writer = NULL;
  if (!task_is_cancelled(task)) return begin_output(L, task, stream);
  stream_pass_turn(stream);
  wait_raise_cancellation(L, task);
}

static int output_in_turn(lua_State *L, Task *task, Stream *stream) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "an earlier write to a stream", .finish = finish_turn);
  bool is_busy = stream->flushing || stream->next_writer != NULL;
  if (is_busy && !stream->is_closed) return wait_in(L, task, stream, &stream->writers, kinds);
  return begin_output(L, task, stream);
}

static int method_write(lua_State *L) {
  Stream *stream = object_check(L, 1, &stream_type);
  int count = lua_gettop(L) - 1;
  size_t size = 0;
  for (int index = 0; index < count; index++) argument_bytes(L, index + 2, &size);
  Task *task = wait_enter(L);
  if (count > STREAM_PIECES) lua_concat(L, count);
  return output_in_turn(L, task, stream);
}

static int method_shutdown(lua_State *L) {
  Stream *stream = object_check(L, 1, &stream_type);
  Task *task = wait_enter(L);
  lua_settop(L, 1);
  lua_pushnil(L);
  return output_in_turn(L, task, stream);
}

/* Connecting and closing. Both wait for a flush, and give the stream up if they are cancelled. */

static void abandon(Clause *clause) { stream_close(clause->subject, true); }

static int fail_and_close(lua_State *L, Task *task, Stream *stream) {
  int results = stream_failure(L, stream, flush_error(stream));
  stream_close(stream, true);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return results;
}

static int finish_establish(lua_State *L, Task *task) {
  return task->outcome == STREAM_FLUSHED ? 1 : fail_and_close(L, task, wait_subject(task));
}

int stream_establish(lua_State *L, Task *task) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "a connection to open", .finish = finish_establish,
                        .undo = abandon);
  Stream *stream = lua_touserdata(L, -1);
  int status = task_is_cancelled(task) ? UV_ECANCELED : stream_send(stream, &(uv_buf_t){0}, 0);
  if (status == UV_EAGAIN) return wait_in(L, task, stream, &stream->flushers, kinds);
  return status == 0 ? 1 : fail_and_close(L, task, stream);
}

static int finish_close(lua_State *L, Task *task) {
  Stream *stream = wait_subject(task);
  if (task->outcome != STREAM_FLUSHED) return fail_and_close(L, task, stream);
  stream_close(stream, false);
  return succeed(L);
}

static void pay_shutdown(Stream *stream) {
  const Transport *transport = stream->transport;
  if (transport == NULL || transport->kind->owes_shutdown == NULL) return;
  if (transport->kind->owes_shutdown(transport)) (void)stream_shutdown(stream);
}

static int close_stream(lua_State *L, Stream *stream, bool may_flush) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "a stream to flush and close", .finish = finish_close,
                        .undo = abandon);
  Task *task = loop_current(stream->loop);
  may_flush = may_flush && task != NULL && !task_is_cancelled(task);
  if (may_flush && wait_is_possible(L, stream->loop)) pay_shutdown(stream);
  if (!may_flush || !stream->flushing) {
    stream_close(stream, false);
    return succeed(L);
  }
  wait_check(L);
  if (!stream->is_closed) stream_turn_away(stream);
  return wait_in(L, task, stream, &stream->flushers, kinds);
}

static int method_close(lua_State *L) {
  return close_stream(L, object_check(L, 1, &stream_type), true);
}

static int leave_block(lua_State *L) {
  Stream *stream = object_check(L, 1, &stream_type);
  return close_stream(L, stream, lua_isnoneornil(L, 2) && wait_is_possible(L, stream->loop));
}

static int collect(lua_State *L) {
  stream_close(object_check(L, 1, &stream_type), false);
  return 0;
}

static int method_abort(lua_State *L) {
  stream_close(object_check(L, 1, &stream_type), true);
  return succeed(L);
}

static int method_peer(lua_State *L) {
  Stream *stream = object_check(L, 1, &stream_type);
  if (lua_getiuservalue(L, 1, STREAM_HOST) == LUA_TNIL) {
    return io_error_push(L, UV_ENOTSOCK, "%s", stream->name);
  }
  if (stream->port == 0) return 1;
  lua_pushinteger(L, stream->port);
  return 2;
}

static int describe(lua_State *L) {
  const Stream *stream = object_check(L, 1, &stream_type);
  return handle_describe(L, stream_type.name, stream->name, stream->is_closed);
}

static const luaL_Reg methods[] = {
    {"read", stream_read},           {"read_exactly", stream_read_exactly},
    {"read_line", stream_read_line}, {"read_all", stream_read_all},
    {"lines", stream_lines},         {"seek", stream_seek},
    {"write", method_write},         {"shutdown", method_shutdown},
    {"close", method_close},         {"abort", method_abort},
    {"peer", method_peer},           {NULL, NULL}};

static const luaL_Reg metamethods[] = {
    {"__close", leave_block}, {"__gc", collect}, {"__tostring", describe}, {NULL, NULL}};

const ObjectType stream_type = {
    .name = "lull.Stream", .methods = methods, .metamethods = metamethods, .select = stream_select};

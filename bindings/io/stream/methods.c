/* The methods that open and close a Stream, and the type itself. */
#include "bindings/io/stream/read.h"
#include "bindings/io/stream/write.h"
#include "runtime/scheduler/reports.h"

/* The stack of a close. */
enum { SELF = 1, IS_LEAVING_BLOCK };

static int succeed(lua_State *L) {
  lua_pushboolean(L, true);
  return 1;
}

static int await_flush(lua_State *L, Task *task, Stream *stream, const WaitKind *kinds) {
  return wait_on(L, task, &stream->flushers, &kinds[stream->source], stream);
}

/* Connecting and closing. Both wait for a flush, and give the stream up if they are cancelled. */

static void abandon(Clause *clause) { stream_close(clause->subject, true); }

static int abort_after_failure(lua_State *L, Task *task, Stream *stream, int results) {
  stream_close(stream, true);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return results;
}

static int fail_and_close(lua_State *L, Task *task, Stream *stream) {
  int results = stream_failure(L, stream, stream_why_not_flushed(stream));
  return abort_after_failure(L, task, stream, results);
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
  if (status == UV_EAGAIN) return await_flush(L, task, stream, kinds);
  return status == 0 ? 1 : fail_and_close(L, task, stream);
}

/* An error that has lost output, and that no call has given; or 0. */
static int untold_loss(Stream *stream) {
  Transport *transport = stream->transport;
  if (transport == NULL) return 0;
  if (stream->has_untold_loss) return stream->output_error;
  if (stream->has_told_failure || stream->exchange == NOTHING_WRITTEN) return 0;
  return transport->kind->find_loss != NULL ? transport->kind->find_loss(transport, 0) : 0;
}

/* `<close>` has nobody to give a failure to, so what a file has lost is reported. A peer that
 * leaves early is no fault of the program. */
static int give_failure(lua_State *L, Stream *stream, int error) {
  int results = stream_failure(L, stream, error);
  if (!lua_toboolean(L, IS_LEAVING_BLOCK) || stream->source != SOURCE_WORK) return results;
  Report details = {.kind = REPORT_WARNING, .task = loop_current(stream->loop)};
  reports_send(L, stream->loop, &details, "a write was lost: %s", lua_tostring(L, -2));
  return results;
}

static int close_now(lua_State *L, Stream *stream) {
  int loss = untold_loss(stream);
  int results = loss < 0 ? give_failure(L, stream, loss) : succeed(L);
  stream_close(stream, false);
  stream_release_lent(L, stream);
  return results;
}

static int finish_close(lua_State *L, Task *task) {
  Stream *stream = wait_subject(task);
  if (task->outcome == STREAM_FLUSHED || stream->only_end_is_left) return close_now(L, stream);
  int results = give_failure(L, stream, stream_why_not_flushed(stream));
  return abort_after_failure(L, task, stream, results);
}

static void pay_shutdown(Stream *stream) {
  const Transport *transport = stream->transport;
  if (transport == NULL || transport->kind->owes_shutdown == NULL) return;
  if (transport->kind->owes_shutdown(transport)) (void)stream_shutdown(stream);
}

/* A handshake counts as flushing, but holds nothing that is worth a wait. */
static bool is_opening(const Stream *stream) {
  return stream->exchange == NOTHING_WRITTEN && !stream->ending;
}

static int close_stream(lua_State *L, Stream *stream, bool may_flush) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "a stream to flush and close", .finish = finish_close,
                        .undo = abandon);
  Task *task = loop_current(stream->loop);
  may_flush = may_flush && task != NULL && !task_is_cancelled(task);
  if (may_flush && wait_is_possible(L, stream->loop)) pay_shutdown(stream);
  if (!may_flush || !stream->flushing || is_opening(stream)) return close_now(L, stream);
  wait_check(L);
  if (!stream->is_closed) {
    stream_turn_away(stream);
    stream_limit_write(stream);
  }
  return stream->flushing ? await_flush(L, task, stream, kinds) : close_now(L, stream);
}

static int method_close(lua_State *L) {
  Stream *stream = object_check(L, SELF, &stream_type);
  lua_settop(L, SELF);
  lua_pushboolean(L, false);
  return close_stream(L, stream, true);
}

static int leave_block(lua_State *L) {
  Stream *stream = object_check(L, SELF, &stream_type);
  bool may_flush = lua_isnoneornil(L, 2) && wait_is_possible(L, stream->loop);
  lua_settop(L, SELF);
  lua_pushboolean(L, true);
  return close_stream(L, stream, may_flush);
}

static int collect(lua_State *L) {
  stream_close(object_check(L, SELF, &stream_type), false);
  return 0;
}

static int method_abort(lua_State *L) {
  Stream *stream = object_check(L, SELF, &stream_type);
  stream_close(stream, true);
  stream_release_lent(L, stream);
  return succeed(L);
}

static int method_peer(lua_State *L) {
  Stream *stream = object_check(L, SELF, &stream_type);
  if (lua_getiuservalue(L, SELF, STREAM_HOST) == LUA_TNIL) {
    return io_error_push(L, UV_ENOTSOCK, "%s", stream->name);
  }
  if (stream->port == 0) return 1;
  lua_pushinteger(L, stream->port);
  return 2;
}

/* lull.fs and lull.net replace these two. Until then, no stream is a file or a socket. */

static int refuse_sync(lua_State *L) {
  const Stream *stream = object_check(L, SELF, &stream_type);
  if (stream->is_closed) return io_error_push_closed(L, stream->name, "stream");
  return io_error_push_as(L, "EINVAL", "%s: only a file can be synced", stream->name);
}

static int refuse_tls(lua_State *L) {
  const Stream *stream = object_check(L, SELF, &stream_type);
  return io_error_push(L, UV_ENOTSOCK, "%s", stream->name);
}

static int describe(lua_State *L) {
  const Stream *stream = object_check(L, SELF, &stream_type);
  return handle_describe(L, stream_type.name, stream->name, stream->is_closed);
}

static const luaL_Reg methods[] = {
    {"read", stream_read},           {"read_exactly", stream_read_exactly},
    {"read_line", stream_read_line}, {"read_all", stream_read_all},
    {"lines", stream_lines},         {"seek", stream_seek},
    {"write", stream_write},         {"shutdown", stream_end_output},
    {"close", method_close},         {"abort", method_abort},
    {"peer", method_peer},           {"sync", refuse_sync},
    {"start_tls", refuse_tls},       {NULL, NULL}};

static const luaL_Reg metamethods[] = {
    {"__close", leave_block}, {"__gc", collect}, {"__tostring", describe}, {NULL, NULL}};

const ObjectType stream_type = {
    .name = "lull.Stream", .methods = methods, .metamethods = metamethods, .select = stream_select};

/* One write is under way at a time. The others wait in `writers` with their bytes still in Lua, so
 * however many are cancelled, the stream holds the rest of one at most.
 *
 * A write's stack is the stream and its strings, or the stream and a Loan. A shutdown's is the
 * stream and nil. */
#include "bindings/io/stream/write.h"

#include "bindings/core/arguments.h"

/* A larger write is never copied: it leaves from its Lua strings. */
#define MOST_COPIED ((size_t)256 * 1024)

/* How long a write goes on waiting once another task has called `close`. */
#define WAIT_AFTER_CLOSE SECOND

enum { SELF = 1, FIRST };

/* The pieces of a large write. Its user value is a list of their strings. */
typedef struct Loan {
  size_t count;
  uv_buf_t pieces[];
} Loan;

static uv_buf_t piece_at(lua_State *L, int index) {
  size_t size = 0;
  char *data = (char *)lua_tolstring(L, index, &size);
  return (uv_buf_t){.base = data, .len = size};
}

static void replace_with_loan(lua_State *L, int count) {
  Loan *loan = lua_newuserdatauv(L, sizeof *loan + (size_t)count * sizeof(uv_buf_t), 1);
  loan->count = (size_t)count;
  lua_createtable(L, count, 0);
  for (int index = 0; index < count; index++) {
    loan->pieces[index] = piece_at(L, FIRST + index);
    lua_pushvalue(L, FIRST + index);
    lua_rawseti(L, -2, index + 1);
  }
  lua_setiuservalue(L, -2, 1);
  lua_replace(L, FIRST);
  lua_settop(L, FIRST);
}

void stream_release_lent(lua_State *L, Stream *stream) {
  if (stream->lent == NULL || stream->lent_count > 0) return;
  stream->lent = NULL;
  lua_pushnil(L);
  lua_setiuservalue(L, SELF, STREAM_LOAN);
}

static bool is_shutdown(lua_State *L) { return lua_type(L, FIRST) == LUA_TNIL; }

static int end_output(lua_State *L, Stream *stream, int status) {
  stream_release_lent(L, stream);
  if (status < 0) return stream_failure(L, stream, status);
  if (is_shutdown(L) && stream->transport != NULL && stream->transport->kind->shutdown == NULL) {
    stream_close(stream, false);
  }
  lua_pushboolean(L, true);
  return 1;
}

/* A `close` may have added the end of the output to a write. If only that failed, the write did
 * not. */
static int finish_output(lua_State *L, Task *task) {
  Stream *stream = wait_subject(task);
  bool is_sent = task->outcome == STREAM_FLUSHED || task->outcome == OUTCOME_DEADLINE;
  if (is_sent || (stream->only_end_is_left && !is_shutdown(L))) return end_output(L, stream, 0);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return end_output(L, stream, stream_why_not_flushed(stream));
}

void stream_limit_write(Stream *stream) {
  for (Link *link = stream->flushers.next; link != &stream->flushers; link = link->next) {
    Clause *clause = CONTAINER_OF(link, Clause, link);
    if (clause->kind->finish != finish_output) continue;
    wait_limit(clause->task, loop_deadline(stream->loop, WAIT_AFTER_CLOSE));
    return;
  }
}

static int send_loan(lua_State *L, Stream *stream) {
  Loan *loan = lua_touserdata(L, FIRST);
  int status = stream_flush(stream);
  if (status < 0) return status;
  lua_pushvalue(L, FIRST);
  lua_setiuservalue(L, SELF, STREAM_LOAN);
  return stream_lend(stream, loan->pieces, loan->count);
}

static int send_arguments(lua_State *L, Stream *stream) {
  if (lua_type(L, FIRST) == LUA_TUSERDATA) return send_loan(L, stream);
  uv_buf_t pieces[STREAM_PIECES];
  int count = lua_gettop(L) - SELF;
  for (int index = 0; index < count; index++) pieces[index] = piece_at(L, FIRST + index);
  return stream_send(stream, pieces, (size_t)count);
}

static int output_in_turn(lua_State *L, Task *task, Stream *stream);

static int begin_output(lua_State *L, Task *task, Stream *stream) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "a stream to take output", .finish = finish_output);
  int status = is_shutdown(L) ? stream_shutdown(stream) : send_arguments(L, stream);
  if (status == UV_EAGAIN)
    return wait_on(L, task, &stream->flushers, &kinds[stream->source], stream);
  stream_pass_turn(stream);
  return end_output(L, stream, status);
}

/* Code in C takes no turns, so it may have begun to send since the wake-up. */
static int finish_turn(lua_State *L, Task *task) {
  Stream *stream = wait_subject(task);
  if (stream->next_writer == task) stream->next_writer = NULL;
  if (!task_is_cancelled(task)) return output_in_turn(L, task, stream);
  stream_pass_turn(stream);
  wait_raise_cancellation(L, task);
}

static int output_in_turn(lua_State *L, Task *task, Stream *stream) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "an earlier write to a stream", .finish = finish_turn);
  bool is_busy = stream->flushing || stream->next_writer != NULL;
  if (!is_busy || stream->is_closed) return begin_output(L, task, stream);
  return wait_on(L, task, &stream->writers, &kinds[stream->source], stream);
}

int stream_write(lua_State *L) {
  Stream *stream = object_check(L, SELF, &stream_type);
  int count = lua_gettop(L) - SELF;
  size_t size = 0, total = 0;
  for (int index = 0; index < count; index++, total += size)
    argument_bytes(L, FIRST + index, &size);
  Task *task = wait_enter(L);
  if (total > MOST_COPIED)
    replace_with_loan(L, count);
  else if (count > STREAM_PIECES)
    lua_concat(L, count);
  return output_in_turn(L, task, stream);
}

int stream_end_output(lua_State *L) {
  Stream *stream = object_check(L, SELF, &stream_type);
  Task *task = wait_enter(L);
  lua_settop(L, SELF);
  lua_pushnil(L);
  return output_in_turn(L, task, stream);
}

/* The methods that read. Each takes its bytes from the buffer only when it has all of them, so one
 * that is cancelled or fails loses nothing. */
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/core/choice.h"
#include "bindings/io/stream/read.h"
#include "runtime/base/traceback.h"

#define DEFAULT_LINE_LIMIT ((lua_Integer)1024 * 1024)

/* A read's stack, which is all its state. */
enum { SELF = 1, SIZE, GOAL };

typedef enum Goal { GOAL_SOME, GOAL_EXACTLY, GOAL_LINE, GOAL_ALL, GOAL_LINE_OR_RAISE } Goal;

static int give(lua_State *L, Stream *stream, size_t size, size_t consumed) {
  stream_wake_reader(stream); /* first, since pushing may raise */
  lua_pushlstring(L, stream->input.data, size);
  stream_consume(stream, consumed);
  return 1;
}

static int refuse(lua_State *L, const Stream *stream, const char *what, size_t limit) {
  return io_error_push_as(L, "EMSGSIZE", "%s: %s is longer than the limit of %I bytes",
                          stream->name, what, (lua_Integer)limit);
}

/* These return the count of their results, or 0 if the buffer does not hold enough. */

static int take_line(lua_State *L, Stream *stream, size_t limit, bool at_end) {
  const char *data = stream->input.data;
  size_t size = stream->input.size;
  if (size == 0) return 0;
  const char *feed = memchr(data + stream->scanned, '\n', size - stream->scanned);
  size_t length = stream->scanned = feed != NULL ? (size_t)(feed - data) : size;
  size_t consumed = feed != NULL ? length + 1 : length;
  if (length > 0 && data[length - 1] == '\r' && (feed != NULL || !at_end)) length--;
  if (length > limit) return refuse(L, stream, "a line", limit);
  return feed != NULL || at_end ? give(L, stream, length, consumed) : 0;
}

static int take(lua_State *L, Stream *stream, Goal goal, size_t size) {
  size_t held = stream->input.size;
  bool at_end = stream->input_error == UV_EOF;
  switch (goal) {
  case GOAL_SOME:
    if (size > held) size = held;
    return held > 0 ? give(L, stream, size, size) : 0;
  case GOAL_EXACTLY: return held >= size ? give(L, stream, size, size) : 0;
  case GOAL_ALL:
    if (held > size) return refuse(L, stream, "the input", size);
    if (!at_end) return 0;
    stream->input_error = 0;
    return give(L, stream, held, held);
  default: return take_line(L, stream, size, at_end);
  }
}

/* The end is reported once, and then looked for anew: a file may grow, and a terminal go on. */
static int report_end(lua_State *L, Stream *stream, Goal goal, size_t size) {
  stream->input_error = 0;
  if (goal == GOAL_LINE_OR_RAISE) {
    lua_pushnil(L);
    return 1;
  }
  if (stream->input.size == 0) return io_error_push_as(L, "EOF", "%s: end of input", stream->name);
  return io_error_push_as(L, "EOF", "%s: end of input after %I of %I bytes", stream->name,
                          (lua_Integer)stream->input.size, (lua_Integer)size);
}

/* A cancelled task would not see the error, so that is left for the next call to give. */
static int fail(lua_State *L, Task *task, Stream *stream, int error) {
  if (!task_is_cancelled(task)) return stream_failure(L, stream, error);
  stream_wake_reader(stream);
  wait_raise_cancellation(L, task);
}

/* Returns the count of the results, or 0 to wait. */
static int attempt(lua_State *L, Task *task, Stream *stream, Goal goal, size_t size) {
  if (stream->is_closed) return stream_failure(L, stream, IO_ERROR_CLOSED);
  for (;;) {
    int results = take(L, stream, goal, size);
    if (results > 0) return results;
    if (stream->input_error == UV_EOF) return report_end(L, stream, goal, size);
    int status = stream_fill_for_reader(stream);
    if (status == UV_EAGAIN) return 0;
    if (status < 0 && status != UV_EOF) return fail(L, task, stream, status);
  }
}

/* Waiting. Readers that need the same are woken one at a time: if the first finds too little, so
 * would the rest, and if it finds enough, it wakes the next. A reader with another need than those
 * before it waits in `readers`, all of whom are woken. */

static ReadNeed need_of(Goal goal, size_t size) {
  return (ReadNeed){(int)goal, goal == GOAL_SOME ? 0 : size};
}

static List *queue_for(Stream *stream, ReadNeed need) {
  if (list_is_empty(&stream->equal_readers)) stream->need = need;
  bool is_equal = need.goal == stream->need.goal && need.size == stream->need.size;
  return is_equal ? &stream->equal_readers : &stream->readers;
}

static int continue_read(lua_State *L, Task *task);

static int try_read(lua_State *L, Task *task, bool has_waited) {
  static const WaitKind kinds[SOURCE_COUNT] =
      STREAM_WAIT_KINDS(.name = "input from a stream", .finish = continue_read);
  Stream *stream = lua_touserdata(L, SELF);
  Goal goal = (Goal)lua_tointeger(L, GOAL);
  size_t size = (size_t)lua_tointeger(L, SIZE), held = stream->input.size;
  int results = attempt(L, task, stream, goal, size);
  if (results == 1 && !lua_isnil(L, -1)) return 1;
  List *queue = queue_for(stream, need_of(goal, size));
  bool is_equal = queue == &stream->equal_readers;
  if (results > 0 || (!is_equal && stream->input.size > held)) stream_wake_reader(stream);
  if (results == 1) return 1;
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  if (results > 0 && goal == GOAL_LINE_OR_RAISE) raise_misuse(L, "%s", lua_tostring(L, -2));
  if (results > 0) return results;
  /* Appending before a queue's first member keeps the reader's place at its front. */
  return wait_on(L, task, has_waited && is_equal ? queue->next : queue, &kinds[stream->source],
                 stream);
}

static int continue_read(lua_State *L, Task *task) { return try_read(L, task, true); }

static void pass_on(void *subject) {
  Stream *stream = subject;
  if (stream->input.size > 0 || stream_fill_for_reader(stream) != UV_EAGAIN)
    stream_wake_reader(stream);
}

/* What has come goes into the stream's buffer, where the next read finds it. */
int stream_select(lua_State *L, int index, Choice *choice) {
  static const WaitKind kinds[SOURCE_COUNT] = STREAM_WAIT_KINDS(.name = "input from a stream");
  Stream *stream = lua_touserdata(L, index);
  if (stream->input.size > 0 || stream_fill(stream) != UV_EAGAIN) return 0;
  choice->pass_on = pass_on;
  return select_wait(choice, queue_for(stream, need_of(GOAL_SOME, 0)), &kinds[stream->source],
                     stream);
}

static int begin_read(lua_State *L, Goal goal, lua_Integer size) {
  Task *task = wait_enter(L);
  lua_settop(L, SELF);
  lua_pushinteger(L, size);
  lua_pushinteger(L, goal);
  return try_read(L, task, false);
}

static lua_Integer optional_size(lua_State *L, lua_Integer least, lua_Integer absent) {
  object_check(L, SELF, &stream_type);
  return lua_isnoneornil(L, SIZE) ? absent : argument_integer(L, SIZE, least, LUA_MAXINTEGER);
}

int stream_read(lua_State *L) {
  return begin_read(L, GOAL_SOME, optional_size(L, 1, LUA_MAXINTEGER));
}

int stream_read_exactly(lua_State *L) {
  object_check(L, SELF, &stream_type);
  return begin_read(L, GOAL_EXACTLY, argument_integer(L, SIZE, 0, LUA_MAXINTEGER));
}

int stream_read_line(lua_State *L) {
  return begin_read(L, GOAL_LINE, optional_size(L, 0, DEFAULT_LINE_LIMIT));
}

int stream_read_all(lua_State *L) {
  return begin_read(L, GOAL_ALL, optional_size(L, 0, LUA_MAXINTEGER));
}

static int next_line(lua_State *L) {
  lua_settop(L, 0);
  lua_pushvalue(L, lua_upvalueindex(3));
  return begin_read(L, GOAL_LINE_OR_RAISE, lua_tointeger(L, lua_upvalueindex(4)));
}

int stream_lines(lua_State *L) {
  lua_Integer limit = optional_size(L, 0, DEFAULT_LINE_LIMIT);
  lua_settop(L, SELF);
  lua_pushinteger(L, limit);
  function_push(L, "lines", next_line, 2);
  return 1;
}

static int check_whence(lua_State *L) {
  const char *name = lua_isnoneornil(L, 2) ? "cur" : argument_text(L, 2);
  if (strcmp(name, "set") == 0) return SEEK_SET;
  if (strcmp(name, "cur") == 0) return SEEK_CUR;
  if (strcmp(name, "end") == 0) return SEEK_END;
  argument_error(L, 2, "'set', 'cur' or 'end' expected, got '%s'", name);
}

static int try_seek(lua_State *L, Task *task) {
  static const WaitKind kind = {.name = "a file", .source = SOURCE_WORK, .finish = try_seek};
  Stream *stream = lua_touserdata(L, SELF);
  int whence = check_whence(L);
  lua_Integer offset =
      lua_isnoneornil(L, 3) ? 0 : argument_integer(L, 3, LUA_MININTEGER, LUA_MAXINTEGER);
  if (stream->is_closed) return io_error_push_closed(L, stream->name, "stream");
  const TransportKind *transport = stream->transport->kind;
  off_t position = transport->seek ? transport->seek(stream->transport, whence, offset) : UV_ESPIPE;
  if (position == UV_EAGAIN)
    return wait_on(L, task, stream->flushing ? &stream->flushers : &stream->readers, &kind, stream);
  if (position < 0) return stream_failure(L, stream, (int)position);
  lua_pushinteger(L, position);
  return 1;
}

int stream_seek(lua_State *L) {
  object_check(L, SELF, &stream_type);
  return try_seek(L, wait_enter(L));
}

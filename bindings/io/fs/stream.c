/* The transport for files. It has one request at a time on libuv's threads, and uses the
 * descriptor's own offset, which it may share with `print` or the shell. */
#include "bindings/io/fs/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/io/fs/work.h"

/* The most that one request moves: enough to make the trip to a thread worth its cost. */
#define BUFFER_SIZE ((size_t)256 * 1024)

typedef enum FileState { FILE_IDLE, FILE_READING, FILE_WRITING, FILE_CLOSING } FileState;

typedef struct File {
  Transport transport; /* its stream is NULL once closed */
  uv_loop_t *uv;
  uv_work_t request;
  FileState state;
  int descriptor;
  bool is_large; /* a whole buffer has gone through it */
  int read_error, write_error;

  /* The thread's while a request runs. When idle, `buffer` holds what was read ahead, or is NULL.
   */
  char *buffer;
  size_t size, taken;
  off_t rewind; /* before a write: how far reading has run ahead of the stream's user */
  int error;
} File;

static void drop_buffer(File *file) {
  free(file->buffer);
  file->buffer = NULL;
  file->size = file->taken = 0;
}

/* On one of libuv's threads. */
static void perform(uv_work_t *request) {
  File *file = CONTAINER_OF(request, File, request);
  if (file->state == FILE_READING) {
    ssize_t count = TEMP_FAILURE_RETRY(read(file->descriptor, file->buffer, BUFFER_SIZE));
    file->size = count > 0 ? (size_t)count : 0;
    file->error = count > 0 ? 0 : count == 0 ? UV_EOF : -errno;
  } else if (file->state == FILE_CLOSING) {
    close(file->descriptor);
  } else if (file->rewind > 0 && lseek(file->descriptor, -file->rewind, SEEK_CUR) < 0) {
    file->error = -errno;
  } else {
    file->error = file_write_all(file->descriptor, file->buffer, file->size);
  }
}

static void conclude(uv_work_t *request, int status);

static void start(File *file, FileState state) {
  file->state = state;
  (void)uv_queue_work(file->uv, &file->request, perform, conclude); /* always succeeds */
}

/* Closing a large file can take long: the system may write it out, or free its blocks. */
static void dispose(File *file) {
  drop_buffer(file);
  if (file->is_large) {
    start(file, FILE_CLOSING);
    return;
  }
  close(file->descriptor);
  free(file);
}

static void conclude(uv_work_t *request, int status) {
  (void)status;
  File *file = CONTAINER_OF(request, File, request);
  if (file->state == FILE_CLOSING) {
    free(file);
    return;
  }
  if (file->size >= STREAM_CHUNK) file->is_large = true;
  *(file->state == FILE_READING ? &file->read_error : &file->write_error) = file->error;
  if (file->state == FILE_WRITING || file->size == 0) drop_buffer(file);
  file->state = FILE_IDLE;
  if (file->transport.stream == NULL)
    dispose(file);
  else
    stream_notify(file->transport.stream, UV_READABLE | UV_WRITABLE);
}

static ssize_t read_file(Transport *transport, char *into, size_t size) {
  File *file = (File *)transport;
  if (file->state != FILE_IDLE) return UV_EAGAIN;
  if (file->read_error != 0) {
    int error = file->read_error;
    file->read_error = 0;
    return error;
  }
  if (file->buffer == NULL) {
    file->buffer = malloc(BUFFER_SIZE);
    if (file->buffer == NULL) return UV_ENOMEM;
    start(file, FILE_READING);
    return UV_EAGAIN;
  }
  if (size > file->size - file->taken) size = file->size - file->taken;
  memcpy(into, file->buffer + file->taken, size);
  file->taken += size;
  if (file->taken == file->size) drop_buffer(file);
  return (ssize_t)size;
}

static off_t read_ahead(const File *file) {
  return (off_t)(file->size - file->taken + file->transport.stream->input.size);
}

static void forget_input(File *file) {
  drop_buffer(file);
  file->read_error = 0;
  stream_discard_input(file->transport.stream);
}

static int flush_file(Transport *transport) {
  const File *file = (File *)transport;
  return file->state == FILE_WRITING ? UV_EAGAIN : file->write_error;
}

static ssize_t write_file(Transport *transport, const uv_buf_t *pieces, size_t count) {
  File *file = (File *)transport;
  if (file->state != FILE_IDLE) return UV_EAGAIN;
  if (file->write_error != 0) return file->write_error;
  size_t size = 0;
  for (size_t i = 0; i < count; i++) size += pieces[i].len;
  if (size > BUFFER_SIZE) size = BUFFER_SIZE;
  char *buffer = size > 0 ? malloc(size) : NULL;
  if (buffer == NULL) return UV_ENOMEM;
  file->rewind = read_ahead(file);
  forget_input(file);
  file->buffer = buffer;
  for (; file->size < size; pieces++) {
    size_t part = pieces->len < size - file->size ? pieces->len : size - file->size;
    if (part > 0) memcpy(buffer + file->size, pieces->base, part);
    file->size += part;
  }
  start(file, FILE_WRITING);
  return (ssize_t)size;
}

static void close_file(Transport *transport, bool abort) {
  (void)abort;
  File *file = (File *)transport;
  transport->stream = NULL;
  if (file->state == FILE_IDLE) dispose(file);
}

static const char *explain_error(Transport *transport, int error, const char **code) {
  if (error != UV_EBADF) return NULL;
  *code = "EBADF";
  bool is_read_only = (fcntl(((File *)transport)->descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
  return is_read_only ? "the file is not open for writing" : "the file is not open for reading";
}

static const TransportKind file_kind = {.read = read_file,
                                        .write = write_file,
                                        .flush = flush_file,
                                        .close = close_file,
                                        .explain = explain_error};

int stream_attach_file(Stream *stream, int descriptor, DescriptorKind kind) {
  struct stat status;
  if (fstat(descriptor, &status) < 0) return -errno;
  if (!S_ISREG(status.st_mode)) {
    stream->source = SOURCE_PEER;
    int error = stream_attach_descriptor(stream, descriptor, kind);
    if (error != UV_EPERM) return error;
  }
  File *file = calloc(1, sizeof *file);
  if (file == NULL) return UV_ENOMEM;
  file->uv = stream->loop->uv;
  file->descriptor = descriptor;
  stream->source = SOURCE_WORK;
  stream_attach(stream, &file->transport, &file_kind);
  return 0;
}

/* Seeking. */

static int check_whence(lua_State *L) {
  const char *name = lua_isnoneornil(L, 2) ? "cur" : argument_text(L, 2);
  if (strcmp(name, "set") == 0) return SEEK_SET;
  if (strcmp(name, "cur") == 0) return SEEK_CUR;
  if (strcmp(name, "end") == 0) return SEEK_END;
  argument_error(L, 2, "'set', 'cur' or 'end' expected, got '%s'", name);
}

/* Returns the new position or an error. Merely asking for the position keeps what was read. */
static off_t move(File *file, int whence, lua_Integer offset) {
  bool only_asks = whence == SEEK_CUR && offset == 0;
  if (whence == SEEK_CUR && !only_asks && __builtin_sub_overflow(offset, read_ahead(file), &offset))
    return UV_EINVAL;
  off_t position = lseek(file->descriptor, offset, whence);
  if (position < 0) return -errno;
  if (only_asks) return position > read_ahead(file) ? position - read_ahead(file) : 0;
  forget_input(file);
  return position;
}

static int try_seek(lua_State *L, Task *task);

static const WaitKind seek_wait = {.name = "a file", .source = SOURCE_WORK, .finish = try_seek};

static int try_seek(lua_State *L, Task *task) {
  Stream *stream = lua_touserdata(L, 1);
  int whence = check_whence(L);
  lua_Integer offset =
      lua_isnoneornil(L, 3) ? 0 : argument_integer(L, 3, LUA_MININTEGER, LUA_MAXINTEGER);
  if (stream->is_closed || stream->transport == NULL)
    return io_error_push_closed(L, stream->name, "stream");
  if (stream->transport->kind != &file_kind) return stream_failure(L, stream, UV_ESPIPE);
  File *file = (File *)stream->transport;
  if (file->state != FILE_IDLE) {
    wait_in_line(task, file->state == FILE_READING ? &stream->readers : &stream->flushers);
    return wait_suspend(L, task, &seek_wait, stream);
  }
  off_t position = move(file, whence, offset);
  if (position < 0) return stream_failure(L, stream, (int)position);
  lua_pushinteger(L, position);
  return 1;
}

int stream_seek(lua_State *L) {
  object_check(L, 1, &stream_type);
  return try_seek(L, wait_enter(L));
}

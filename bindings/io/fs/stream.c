/* The transport for files. It is one operation, started again for each request, and uses the
 * descriptor's own offset, which it may share with `print` or the shell. */
#include "bindings/io/fs/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bindings/io/fs/work.h"
#include "runtime/platform/database_files.h"
#include "runtime/work/blocking.h"

/* The most that one request moves: enough to make the trip to a thread worth its cost. */
#define BUFFER_SIZE ((size_t)256 * 1024)

typedef enum FileState { FILE_IDLE, FILE_READING, FILE_WRITING, FILE_CLOSING } FileState;

typedef struct File {
  BlockingJob job;
  Transport transport; /* its stream is NULL once closed */
  Loop *loop;
  FileState state;
  int descriptor;  /* -1 once closed */
  bool is_large;   /* a whole buffer has gone through it */
  bool was_synced; /* so a thread may be using the descriptor, whatever `state` says */
  struct stat status;
  int read_error, write_error; /* each is given once */
  atomic_int sync_error;       /* likewise; the system does not repeat it */

  /* The thread's while a request runs. When idle, `buffer` holds what was read ahead, or is NULL.
   */
  char *buffer;
  size_t size, taken;
  int error;
} File;

static File *file_of(Transport *transport) { return CONTAINER_OF(transport, File, transport); }

static void drop_buffer(File *file) {
  free(file->buffer);
  file->buffer = NULL;
  file->size = file->taken = 0;
}

/* On a thread. */
static void perform(Operation *operation) {
  File *file = (File *)operation;
  if (file->state == FILE_READING) {
    ssize_t count = TEMP_FAILURE_RETRY(read(file->descriptor, file->buffer, BUFFER_SIZE));
    file->size = count > 0 ? (size_t)count : 0;
    file->error = count > 0 ? 0 : count == 0 ? UV_EOF : -errno;
  } else if (file->state == FILE_CLOSING) {
    close(file->descriptor);
    file->descriptor = -1;
  } else if (database_file_is_in_use(&file->status)) {
    file->error = FILE_ERROR_DATABASE;
  } else {
    file->error = file_write_all(file->descriptor, file->buffer, file->size);
  }
}

static void start(File *file, FileState state) {
  file->state = state;
  file->job.job.must_finish = state == FILE_WRITING;
  blocking_submit(file->loop, BLOCKING_FILES, &file->job, perform);
}

/* Closing a large file can take long: the system may write it out, or free its blocks. */
static void close_if_large(File *file) {
  if (file->is_large && !file->was_synced) start(file, FILE_CLOSING);
}

static void release(Operation *operation) {
  File *file = (File *)operation;
  drop_buffer(file);
  if (file->descriptor >= 0) close(file->descriptor);
}

static void conclude(Operation *operation) {
  File *file = (File *)operation;
  if (file->state == FILE_CLOSING) return;
  if (file->job.job.error != 0) file->error = -file->job.job.error;
  if (file->size >= STREAM_CHUNK) file->is_large = true;
  *(file->state == FILE_READING ? &file->read_error : &file->write_error) = file->error;
  if (file->state == FILE_WRITING || file->size == 0) drop_buffer(file);
  file->state = FILE_IDLE;
  if (file->transport.stream == NULL)
    close_if_large(file);
  else
    stream_notify(file->transport.stream, UV_READABLE | UV_WRITABLE);
}

static int take_error(int *error) {
  int taken = *error;
  *error = 0;
  return taken;
}

static ssize_t read_file(Transport *transport, char *into, size_t size) {
  File *file = file_of(transport);
  if (file->state != FILE_IDLE) return UV_EAGAIN;
  if (file->read_error != 0) return take_error(&file->read_error);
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
  File *file = file_of(transport);
  return file->state == FILE_WRITING ? UV_EAGAIN : take_error(&file->write_error);
}

static ssize_t write_file(Transport *transport, const uv_buf_t *pieces, size_t count) {
  File *file = file_of(transport);
  if (file->state != FILE_IDLE) return UV_EAGAIN;
  if (file->write_error != 0) return take_error(&file->write_error);
  size_t size = 0;
  for (size_t i = 0; i < count; i++) size += pieces[i].len;
  if (size > BUFFER_SIZE) size = BUFFER_SIZE;
  if (read_ahead(file) > 0 && lseek(file->descriptor, -read_ahead(file), SEEK_CUR) < 0)
    return -errno;
  forget_input(file);
  file->buffer = size > 0 ? malloc(size) : NULL;
  if (file->buffer == NULL) return UV_ENOMEM;
  for (; file->size < size; pieces++) {
    size_t part = pieces->len < size - file->size ? pieces->len : size - file->size;
    if (part > 0) memcpy(file->buffer + file->size, pieces->base, part);
    file->size += part;
  }
  start(file, FILE_WRITING);
  return (ssize_t)size;
}

/* Merely asking for the position keeps what was read. */
static off_t seek_file(Transport *transport, int whence, lua_Integer offset) {
  File *file = file_of(transport);
  if (file->state != FILE_IDLE) return UV_EAGAIN;
  bool only_asks = whence == SEEK_CUR && offset == 0;
  if (whence == SEEK_CUR && !only_asks && __builtin_sub_overflow(offset, read_ahead(file), &offset))
    return UV_EINVAL;
  off_t position = lseek(file->descriptor, offset, whence);
  if (position < 0) return -errno;
  if (only_asks) return position > read_ahead(file) ? position - read_ahead(file) : 0;
  forget_input(file);
  return position;
}

static void close_file(Transport *transport, bool abort) {
  (void)abort;
  File *file = file_of(transport);
  transport->stream = NULL;
  if (file->state == FILE_IDLE) close_if_large(file);
  operation_release(&file->job.operation);
}

static const char *explain_error(Transport *transport, int error, const char **code) {
  if (error == FILE_ERROR_DATABASE) {
    *code = FILE_ERROR_DATABASE_CODE;
    return FILE_ERROR_DATABASE_TEXT;
  }
  if (error != UV_EBADF) return NULL;
  *code = "EBADF";
  bool is_read_only = (fcntl(file_of(transport)->descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
  return is_read_only ? "the file is not open for writing" : "the file is not open for reading";
}

static int find_loss(Transport *transport, size_t ignored) {
  (void)ignored;
  return atomic_load(&file_of(transport)->sync_error);
}

static const TransportKind file_kind = {.read = read_file,
                                        .write = write_file,
                                        .flush = flush_file,
                                        .seek = seek_file,
                                        .close = close_file,
                                        .explain = explain_error,
                                        .find_loss = find_loss,
                                        .recovers = true};

int stream_attach_file(Stream *stream, int descriptor, DescriptorKind kind) {
  struct stat status;
  if (fstat(descriptor, &status) < 0) return -errno;
  if (!S_ISREG(status.st_mode)) {
    stream->source = SOURCE_DEVICE;
    int error = stream_attach_descriptor(stream, descriptor, kind);
    if (error != UV_EPERM) return error;
  }
  static const OperationKind operation = {.completed = conclude, .release = release};
  File *file = operation_new(stream->loop, &operation, sizeof *file);
  if (file == NULL) return UV_ENOMEM;
  file->loop = stream->loop;
  file->descriptor = descriptor;
  file->status = status;
  stream->source = SOURCE_WORK;
  stream_attach(stream, &file->transport, &file_kind);
  return 0;
}

/* Syncing. It keeps the file open, and runs beside its reads and writes. */

typedef struct Sync {
  BlockingJob job;
  File *file;
  int error;
} Sync;

static void perform_sync(Operation *operation) {
  Sync *sync = (Sync *)operation;
  sync->error = fsync(sync->file->descriptor) < 0 ? -errno : 0;
  if (sync->error != 0 && sync->error != -EINVAL)
    atomic_store(&sync->file->sync_error, sync->error);
}

static int finish_sync(lua_State *L, Operation *operation) {
  const Sync *sync = (Sync *)operation;
  const Stream *stream = lua_touserdata(L, 1);
  int error = atomic_exchange(&sync->file->sync_error, 0);
  if (error == 0) error = sync->job.job.error != 0 ? -sync->job.job.error : sync->error;
  if (error != 0) return io_error_push(L, error, "%s", stream->name);
  lua_pushboolean(L, true);
  return 1;
}

static void release_sync(Operation *operation) {
  File *file = ((Sync *)operation)->file;
  if (file != NULL) operation_release(&file->job.operation);
}

int stream_sync(lua_State *L) {
  static const OperationKind kind = {.wait = OPERATION_WAIT("a file to reach the disk"),
                                     .finish = finish_sync,
                                     .cancel = job_cancel,
                                     .release = release_sync};
  Stream *stream = object_check(L, 1, &stream_type);
  Task *task = wait_enter(L);
  Sync *sync = operation_for_task(L, task, &kind, sizeof *sync);
  if (stream->is_closed) return io_error_push_closed(L, stream->name, "stream");
  if (stream->transport->kind != &file_kind)
    return io_error_push_as(L, "EINVAL", "%s: only a file can be synced", stream->name);
  sync->file = file_of(stream->transport);
  sync->file->was_synced = true;
  operation_retain(&sync->file->job.operation);
  blocking_submit(task->loop, BLOCKING_FILES, &sync->job, perform_sync);
  return operation_wait(L, task, &sync->job.operation);
}

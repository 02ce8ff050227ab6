/* The native half of lull.fs: each call is one operation on a thread. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/core/openers.h"
#include "bindings/io/fs/stream.h"
#include "bindings/io/fs/watcher.h"
#include "bindings/io/fs/work.h"
#include "runtime/work/blocking.h"

/* Pushes the result of a job that succeeded. */
typedef int Presenter(lua_State *L, FileWork *work);

typedef struct FileJob {
  BlockingJob job;
  Loop *loop;
  FileOperation *perform;
  Presenter *present;
  FileWork work;
  int error;
  int data_slot; /* of the registry, which keeps the bytes to write alive; or 0 */
  char paths[];
} FileJob;

static void job_run(Operation *operation) {
  FileJob *job = (FileJob *)operation;
  job->error = job->perform(&job->work);
  if (job->error != 0 || atomic_load(&operation->is_cancelled)) file_work_clear(&job->work);
}

static void job_completed(Operation *operation) {
  const FileJob *job = (FileJob *)operation;
  if (job->data_slot != 0) luaL_unref(loop_scratch(job->loop), LUA_REGISTRYINDEX, job->data_slot);
}

static int job_finish(lua_State *L, Operation *operation) {
  FileJob *job = (FileJob *)operation;
  int error = job->job.job.error != 0 ? -job->job.job.error : job->error;
  if (error == 0) return job->present(L, &job->work);
  const char *subject = job->work.path;
  if (job->perform == file_rename)
    subject = lua_pushfstring(L, "%s -> %s", subject, job->work.data);
  if (error != FILE_ERROR_DATABASE) return io_error_push(L, error, "%s", subject);
  return io_error_push_as(L, FILE_ERROR_DATABASE_CODE, "%s: " FILE_ERROR_DATABASE_TEXT, subject);
}

static void job_release(Operation *operation) { file_work_clear(&((FileJob *)operation)->work); }

static const OperationKind job_kind = {.wait = OPERATION_WAIT("the file system"),
                                       .finish = job_finish,
                                       .cancel = job_cancel,
                                       .completed = job_completed,
                                       .release = job_release};

/* The bytes to write may be many, so the thread reads them where they are, in Lua's memory. */
static void lend_data(lua_State *L, FileJob *job) {
  job->work.data = lua_tolstring(L, 2, &job->work.size);
  lua_pushvalue(L, 2);
  job->data_slot = luaL_ref(L, LUA_REGISTRYINDEX);
  job->job.job.must_finish = true;
}

/* Runs `perform` on the path that is argument 1, and on argument 2 if it takes one. */
static int run_job(lua_State *L, FileOperation *perform, int flags, Presenter *present) {
  const char *path = argument_text(L, 1);
  const char *other = perform == file_rename ? argument_text(L, 2) : "";
  Task *task = wait_enter(L);
  size_t size = strlen(path) + 1, other_size = strlen(other) + 1;
  FileJob *job = operation_for_task(L, task, &job_kind, sizeof *job + size + other_size);
  job->loop = task->loop;
  job->perform = perform;
  job->present = present;
  job->work = (FileWork){.is_cancelled = &job->job.operation.is_cancelled,
                         .path = memcpy(job->paths, path, size),
                         .data = memcpy(job->paths + size, other, other_size),
                         .flags = flags,
                         .descriptor = -1};
  if (perform == file_replace || perform == file_append) lend_data(L, job);
  blocking_submit(task->loop, BLOCKING_FILES, &job->job, job_run);
  return operation_wait(L, task, &job->job.operation);
}

/* Results. */

static int present_stream(lua_State *L, FileWork *work) {
  lua_pushvalue(L, 1);
  Stream *stream = stream_new(L, SOURCE_WORK);
  /* A FIFO reads as ended before its first writer comes; a shared descriptor is polled first. */
  bool is_shared = work->is_shared || (work->flags & O_ACCMODE) == O_RDONLY;
  int error =
      stream_attach_file(stream, work->descriptor, is_shared ? DESCRIPTOR_SHARED : DESCRIPTOR_PIPE);
  if (error == 0) work->descriptor = -1;
  return error == 0 ? 1 : io_error_push(L, error, "%s", work->path);
}

static int present_done(lua_State *L, FileWork *work) {
  (void)work;
  lua_pushboolean(L, true);
  return 1;
}

/* A stream comes with a string that tells its pipe or device from all others. */
static int present_stored(lua_State *L, FileWork *work) {
  if (work->descriptor < 0) return present_done(L, work);
  int results = present_stream(L, work);
  if (results > 1) return results;
  lua_pushfstring(L, "%I:%I", (lua_Integer)work->status.st_dev, (lua_Integer)work->status.st_ino);
  return 2;
}

static int push_content(lua_State *L) {
  const Bytes *content = lua_touserdata(L, 1);
  lua_pushlstring(L, content->data, content->size);
  return 1;
}

static int present_content(lua_State *L, FileWork *work) {
  if (work->descriptor >= 0) return present_stream(L, work);
  lua_pushcfunction(L, push_content);
  lua_pushlightuserdata(L, &work->content);
  int status = lua_pcall(L, 1, 1, 0);
  if (status == LUA_ERRMEM) return io_error_push(L, UV_ENOMEM, "%s", work->path);
  return status == LUA_OK ? 1 : lua_error(L);
}

static void set_time(lua_State *L, const char *key, struct timespec time) {
  field_set_number(L, key, (double)time.tv_sec + seconds_from_nanoseconds(time.tv_nsec));
}

static int present_status(lua_State *L, FileWork *work) {
  const struct stat *status = &work->status;
  lua_createtable(L, 0, 8);
  lua_pushstring(L, file_type_name(status->st_mode));
  lua_setfield(L, -2, "type");
  field_set_integer(L, "size", status->st_size);
  field_set_integer(L, "mode", status->st_mode & ALLPERMS);
  field_set_integer(L, "uid", status->st_uid);
  field_set_integer(L, "gid", status->st_gid);
  set_time(L, "atime", status->st_atim);
  set_time(L, "mtime", status->st_mtim);
  set_time(L, "ctime", status->st_ctim);
  return 1;
}

/* Calls. Where the path is no plain file, the first three give a Stream for fs.lua to go on with.
 */

static int fs_read(lua_State *L) { return run_job(L, file_read, 0, present_content); }

static int store(lua_State *L, FileOperation *operation) {
  size_t size;
  argument_text(L, 1);
  argument_bytes(L, 2, &size);
  return run_job(L, operation, 0, present_stored);
}

static int fs_write(lua_State *L) { return store(L, file_replace); }

static int fs_append(lua_State *L) { return store(L, file_append); }

/* The modes of io.open, and "x" after "w" as in C. */
static int check_mode(lua_State *L, int index) {
  const char *mode = lua_isnoneornil(L, index) ? "r" : argument_text(L, index);
  const char *rest = mode[0] == '\0' ? NULL : mode + 1;
  if (rest == NULL || strchr("rwa", mode[0]) == NULL ||
      rest[strspn(rest, mode[0] == 'w' ? "+bx" : "+b")] != '\0')
    argument_error(L, index, "invalid mode '%s'", mode);
  int flags = strchr(rest, '+') != NULL ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
  if (mode[0] != 'r') flags |= O_CREAT | (mode[0] == 'w' ? O_TRUNC : O_APPEND);
  return strchr(rest, 'x') != NULL ? flags | O_EXCL : flags;
}

static int fs_open(lua_State *L) {
  argument_text(L, 1);
  return run_job(L, file_open, check_mode(L, 2), present_stream);
}

static int fs_stat(lua_State *L) {
  bool follow = true;
  if (!lua_isnoneornil(L, 2)) {
    argument_options(L, 2, (const char *const[]){"follow", NULL});
    follow = option_boolean(L, 2, "follow", true);
  }
  return run_job(L, file_stat, follow ? 0 : AT_SYMLINK_NOFOLLOW, present_status);
}

static int fs_list(lua_State *L) { return run_job(L, file_list, 0, present_content); }

/* As `list`; but unless argument 2 is true, a link to a folder is no folder. */
static int fs_walk(lua_State *L) {
  return run_job(L, file_list, lua_toboolean(L, 2) ? 0 : AT_SYMLINK_NOFOLLOW, present_content);
}

static int fs_temp_dir(lua_State *L) {
  return run_job(L, file_make_temporary_directory, 0, present_content);
}

static int fs_watch(lua_State *L) { return run_job(L, file_watch, 0, watcher_push); }

static int fs_mkdir(lua_State *L) { return run_job(L, file_make_directory, 0, present_done); }

static int fs_remove(lua_State *L) { return run_job(L, file_remove, 0, present_done); }

static int fs_rename(lua_State *L) { return run_job(L, file_rename, 0, present_done); }

/* Gives a stream of the name in argument 1 over a copy of the descriptor in argument 2, so that
 * closing it leaves the original to `print` and `io`. It is closed if there is no such descriptor.
 */
static int open_standard(lua_State *L) {
  int original = (int)argument_integer(L, 2, STDIN_FILENO, STDERR_FILENO);
  loop_open_io(L, loop_of(L));
  lua_pushvalue(L, 1);
  Stream *stream = stream_new(L, SOURCE_DEVICE);
  int descriptor = fcntl(original, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  int error = descriptor < 0 ? -errno : stream_attach_file(stream, descriptor, DESCRIPTOR_SHARED);
  if (error == 0 || error == UV_EBADF) return 1;
  if (descriptor >= 0) close(descriptor);
  return io_error_push(L, error, "%s", stream->name);
}

int open_fs(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"read", fs_read},           {"write", fs_write},   {"append", fs_append},
      {"open", fs_open},           {"stat", fs_stat},     {"list", fs_list},
      {"mkdir", fs_mkdir},         {"remove", fs_remove}, {"rename", fs_rename},
      {"standard", open_standard}, {"walk", fs_walk},     {"temp_dir", fs_temp_dir},
      {"watch", fs_watch},         {"sync", stream_sync}, {NULL, NULL}};
  lua_newtable(L);
  functions_register(L, functions);
  object_push_methods(L, &stream_type);
  lua_setfield(L, -2, "Stream");
  return 1;
}

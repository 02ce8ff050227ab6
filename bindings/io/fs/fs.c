/* The native half of lull.fs: each call is one job on libuv's threads. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/core/openers.h"
#include "bindings/io/fs/stream.h"
#include "bindings/io/fs/work.h"

typedef struct FileJob FileJob;

/* Pushes the result of a job that succeeded. */
typedef int Presenter(lua_State *L, FileWork *work);

/* The thread reads its strings where they are, in Lua's memory: they are the job's user values.
 * An WorkRequest cannot do that, as it may outlive its userdata. */
struct FileJob {
  const ObjectType *type;
  uv_work_t request;
  List waiter;
  FileOperation *operation;
  Presenter *present;
  FileWork work;
  int error;
  bool is_running;
};

enum { JOB_PATH = 1, JOB_DATA, JOB_VALUES = JOB_DATA };

static const ObjectType job_type;

static void job_run(uv_work_t *request) {
  FileJob *job = CONTAINER_OF(request, FileJob, request);
  job->error = job->operation(&job->work);
  if (job->error != 0 || atomic_load(&job->work.is_cancelled)) file_work_clear(&job->work);
}

static void job_ended(uv_work_t *request, int status) {
  (void)status;
  FileJob *job = CONTAINER_OF(request, FileJob, request);
  job->is_running = false;
  if (atomic_load(&job->work.is_cancelled)) file_work_clear(&job->work);
  wait_wake_all(&job->waiter, 0);
}

static void job_cancel(FileJob *job) {
  atomic_store(&job->work.is_cancelled, true);
  (void)uv_cancel((uv_req_t *)&job->request); /* fails once a thread has taken it */
}

/* Setting its metatable again keeps a running job until the next collection. When the state closes
 * there is no next one, but the loop's finalizer waits for the job before any memory is freed. */
static int job_collect(lua_State *L) {
  FileJob *job = object_check(L, 1, &job_type);
  if (!job->is_running) {
    file_work_clear(&job->work);
    return 0;
  }
  if (!atomic_load(&job->work.is_cancelled)) job_cancel(job);
  if (lua_getmetatable(L, 1)) lua_setmetatable(L, 1);
  return 0;
}

static const ObjectType job_type = {
    .name = "lull.FileJob", .metamethods = (const luaL_Reg[]){{"__gc", job_collect}, {NULL, NULL}}};

static int job_finish(lua_State *L, Task *task) {
  FileJob *job = wait_subject(task);
  if (job->error == 0) return job->present(L, &job->work);
  if (job->operation == file_rename)
    return io_error_push(L, job->error, "%s -> %s", job->work.path, job->work.data);
  return io_error_push(L, job->error, "%s", job->work.path);
}

static void job_undo(Clause *clause) { job_cancel(clause->subject); }

static const WaitKind job_wait = {.name = "the file system",
                                  .source = SOURCE_WORK,
                                  .hands_over = true,
                                  .finish = job_finish,
                                  .undo = job_undo};

/* Runs `operation` on the path that is argument 1, and on argument 2 if that is a string. */
static int run_job(lua_State *L, FileOperation *operation, int flags, Presenter *present) {
  const char *path = argument_text(L, 1);
  Task *task = wait_enter(L);
  lua_settop(L, JOB_VALUES);
  FileJob *job = object_new(L, &job_type, sizeof *job, JOB_VALUES);
  job->work = (FileWork){.path = path, .flags = flags, .descriptor = -1};
  job->operation = operation;
  job->present = present;
  list_init(&job->waiter);
  if (lua_type(L, JOB_DATA) == LUA_TSTRING)
    job->work.data = lua_tolstring(L, JOB_DATA, &job->work.size);
  for (int value = 1; value <= JOB_VALUES; value++) {
    lua_pushvalue(L, value);
    lua_setiuservalue(L, -2, value);
  }
  job->is_running = true;
  (void)uv_queue_work(loop_uv(task->loop), &job->request, job_run, job_ended); /* always succeeds */
  return wait_on(L, task, &job->waiter, &job_wait, job);
}

/* Results. */

static int present_stream(lua_State *L, FileWork *work) {
  lua_pushvalue(L, 1);
  Stream *stream = stream_new(L, SOURCE_WORK);
  /* A FIFO reads as ended before its first writer comes; a shared descriptor is polled first. */
  bool only_reads = (work->flags & O_ACCMODE) == O_RDONLY;
  int error = stream_attach_file(stream, work->descriptor,
                                 only_reads ? DESCRIPTOR_SHARED : DESCRIPTOR_PIPE);
  if (error == 0) work->descriptor = -1;
  file_work_clear(work);
  return error == 0 ? 1 : io_error_push(L, error, "%s", work->path);
}

static int present_done(lua_State *L, FileWork *work) {
  if (work->descriptor >= 0) return present_stream(L, work);
  lua_pushboolean(L, true);
  return 1;
}

static int present_content(lua_State *L, FileWork *work) {
  if (work->descriptor >= 0) return present_stream(L, work);
  lua_pushlstring(L, work->content, work->count);
  file_work_clear(work);
  return 1;
}

static int present_names(lua_State *L, FileWork *work) {
  lua_createtable(L, (int)work->count, 0);
  for (size_t i = 0; i < work->count; i++) {
    lua_pushstring(L, work->entries[i]->d_name);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  file_work_clear(work);
  return 1;
}

static const char *type_name(mode_t mode) {
  switch (mode & S_IFMT) {
  case S_IFREG: return "file";
  case S_IFDIR: return "directory";
  case S_IFLNK: return "link";
  case S_IFIFO: return "fifo";
  case S_IFSOCK: return "socket";
  default: return "device";
  }
}

static void set_time(lua_State *L, const char *key, struct timespec time) {
  field_set_number(L, key, (double)time.tv_sec + seconds_from_nanoseconds(time.tv_nsec));
}

static int present_status(lua_State *L, FileWork *work) {
  const struct stat *status = &work->status;
  lua_createtable(L, 0, 8);
  lua_pushstring(L, type_name(status->st_mode));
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
  return run_job(L, operation, 0, present_done);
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

static int fs_list(lua_State *L) { return run_job(L, file_list, 0, present_names); }

static int fs_mkdir(lua_State *L) { return run_job(L, file_make_directory, 0, present_done); }

static int fs_remove(lua_State *L) { return run_job(L, file_remove, 0, present_done); }

static int fs_rename(lua_State *L) {
  argument_text(L, 1);
  argument_text(L, 2);
  return run_job(L, file_rename, 0, present_done);
}

/* Gives a stream of the name in argument 1 over a copy of the descriptor in argument 2, so that
 * closing it leaves the original to `print` and `io`. It is closed if there is no such descriptor.
 */
static int open_standard(lua_State *L) {
  int original = (int)argument_integer(L, 2, STDIN_FILENO, STDERR_FILENO);
  loop_open_io(L, loop_of(L));
  lua_pushvalue(L, 1);
  Stream *stream = stream_new(L, SOURCE_PEER);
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
      {"standard", open_standard}, {NULL, NULL}};
  lua_newtable(L);
  functions_register(L, functions);
  return 1;
}

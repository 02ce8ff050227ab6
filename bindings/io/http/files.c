/* "native.http_files": the one call of http.files that lull.fs does not have. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/core/function.h"
#include "bindings/core/openers.h"
#include "bindings/io/io_error.h"
#include "runtime/work/blocking.h"

typedef struct PathLookup {
  BlockingJob job;
  char *found;
  int error;
  char path[];
} PathLookup;

static void follow_links(Operation *operation) {
  PathLookup *lookup = (PathLookup *)operation;
  lookup->found = realpath(lookup->path, NULL);
  lookup->error = errno;
}

static void release(Operation *operation) { free(((PathLookup *)operation)->found); }

static int push_found(lua_State *L, Operation *operation) {
  const PathLookup *lookup = (PathLookup *)operation;
  int error = lookup->job.job.error != 0 ? lookup->job.job.error : lookup->error;
  if (lookup->found == NULL) return io_error_push(L, -error, "%s", lookup->path);
  lua_pushstring(L, lookup->found);
  return 1;
}

/* real_path(path) gives the absolute path of a file, with no link, "." or ".." in it. */
static int real_path(lua_State *L) {
  static const OperationKind kind = {.wait = OPERATION_WAIT("the file system"),
                                     .finish = push_found,
                                     .cancel = job_cancel,
                                     .release = release};
  const char *path = argument_text(L, 1);
  Task *task = wait_enter(L);
  size_t size = strlen(path) + 1;
  if (size > PATH_MAX) return io_error_push(L, UV_ENAMETOOLONG, "%s", path);
  PathLookup *lookup = operation_for_task(L, task, &kind, sizeof *lookup + size);
  memcpy(lookup->path, path, size);
  blocking_submit(task->loop, BLOCKING_FILES, &lookup->job, follow_links);
  return operation_wait(L, task, &lookup->job.operation);
}

int open_http_files(lua_State *L) {
  static const luaL_Reg functions[] = {{"real_path", real_path}, {NULL, NULL}};
  lua_newtable(L);
  functions_register(L, functions);
  return 1;
}

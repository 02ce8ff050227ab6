/* Replacing a file atomically: the new content is written beside it, and renamed over it. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "bindings/io/fs/work.h"
#include "runtime/platform/files.h"

enum { MOST_LINKS = 40 };

typedef enum TargetKind { TARGET_ABSENT, TARGET_FILE, TARGET_SPECIAL } TargetKind;

/* Where the path leads, once the links at its end are followed. */
typedef struct Target {
  TargetKind kind;
  struct stat status;
  char path[PATH_MAX];
} Target;

/* Puts `name` in place of the last part of `path`, or of all of it if `name` is absolute. */
static int replace_name(char path[PATH_MAX], const char *name) {
  const char *slash = name[0] == '/' ? NULL : strrchr(path, '/');
  size_t kept = slash == NULL ? 0 : (size_t)(slash - path) + 1, size = strlen(name) + 1;
  if (kept + size > PATH_MAX) return -ENAMETOOLONG;
  memcpy(path + kept, name, size);
  return 0;
}

/* Unlike realpath, it also follows a link to a file that does not exist yet. */
static int find_target(Target *target, const char *path) {
  int error = replace_name(target->path, path);
  for (int links = 0; error == 0 && links <= MOST_LINKS; links++) {
    if (lstat(target->path, &target->status) < 0) return errno == ENOENT ? 0 : -errno;
    if (!S_ISLNK(target->status.st_mode) || file_is_descriptor_link(&target->status)) {
      target->kind = S_ISREG(target->status.st_mode) ? TARGET_FILE : TARGET_SPECIAL;
      return 0;
    }
    char name[PATH_MAX] = {0};
    if (readlink(target->path, name, sizeof name - 1) < 0) return -errno;
    error = replace_name(target->path, name);
  }
  return error != 0 ? error : -ELOOP;
}

/* Returns a descriptor. Until it has the old file's permissions, the draft is private. */
static int create_draft(const Target *target, char path[PATH_MAX]) {
  uint64_t number;
  if (getrandom(&number, sizeof number, 0) < 0) return -errno;
  char name[32];
  snprintf(name, sizeof name, ".lull-%016" PRIx64 ".tmp", number);
  memcpy(path, target->path, PATH_MAX);
  int error = replace_name(path, name);
  if (error != 0) return error;
  int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        target->kind == TARGET_FILE ? 0600 : 0666);
  return descriptor < 0 ? -errno : descriptor;
}

/* Only root can give a file away. Another owner or group does not inherit the right to be run as.
 */
static int copy_permissions(const Target *target, int draft) {
  mode_t mode = target->status.st_mode & ALLPERMS;
  if (fchown(draft, (uid_t)-1, target->status.st_gid) < 0) mode &= ~(mode_t)S_ISGID;
  if (fchown(draft, target->status.st_uid, (gid_t)-1) < 0) mode &= ~(mode_t)S_ISUID;
  int error = file_copy_access_list(target->path, draft);
  return error == 0 && fchmod(draft, mode) < 0 ? -errno : error;
}

/* Without the sync, a power cut after the rename could leave neither the old bytes nor the new. */
static int fill_draft(FileWork *work, const Target *target, int draft) {
  int error = 0;
  for (size_t done = 0; error == 0 && done < work->size; done += FILE_PIECE) {
    if (atomic_load(work->is_cancelled)) return -ECANCELED;
    size_t left = work->size - done;
    error = file_write_all(draft, work->data + done, left < FILE_PIECE ? left : FILE_PIECE);
  }
  if (error == 0 && target->kind == TARGET_FILE) error = copy_permissions(target, draft);
  return error == 0 && fsync(draft) < 0 ? -errno : error;
}

static int replace_target(FileWork *work, const Target *target) {
  char path[PATH_MAX];
  int draft = create_draft(target, path);
  if (draft < 0) return draft;
  int error = fill_draft(work, target, draft);
  if (close(draft) < 0 && error == 0) error = -errno;
  if (error == 0 && atomic_load(work->is_cancelled)) error = -ECANCELED;
  if (error == 0 && rename(path, target->path) < 0) error = -errno;
  if (error != 0) unlink(path);
  return error;
}

int file_replace(FileWork *work) {
  Target target = {.kind = TARGET_ABSENT};
  int error = find_target(&target, work->path);
  if (error != 0) return error;
  if (target.kind == TARGET_SPECIAL) {
    work->flags = O_WRONLY | O_TRUNC;
    return file_open(work);
  }
  /* A rename asks only the folder, and would replace a file that is read-only. */
  if (target.kind == TARGET_FILE && faccessat(AT_FDCWD, target.path, W_OK, AT_EACCESS) < 0)
    return -errno;
  return replace_target(work, &target);
}

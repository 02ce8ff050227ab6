/* Replacing a file atomically: the new content is written beside it, and renamed over it. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "bindings/io/fs/target.h"
#include "bindings/io/fs/work.h"
#include "runtime/platform/database_files.h"
#include "runtime/platform/files.h"

bool file_is_draft(const char *name) { return fnmatch(".lull-????????????????.tmp", name, 0) == 0; }

/* Returns a descriptor. Until it has the old file's permissions, the draft is private. */
static int create_draft(const Target *target, char path[PATH_MAX]) {
  uint64_t number;
  if (getrandom(&number, sizeof number, 0) < 0) return -errno;
  char name[32];
  snprintf(name, sizeof name, ".lull-%016" PRIx64 ".tmp", number);
  int error = target_sibling(target, name, path);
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
  int error = file_copy_attributes(target->path, draft);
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

/* Until the folder is synced, a power cut could undo the rename. It is opened first, so that a
 * failure to do so changes nothing. A folder that this user cannot read cannot be synced. */
static int rename_and_sync(FileWork *work, const char *draft, const Target *target) {
  char path[PATH_MAX];
  int error = target_sibling(target, ".", path);
  if (error != 0) return error;
  int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0 && errno != EACCES) return -errno;
  if (atomic_load(work->is_cancelled)) error = -ECANCELED;
  if (error == 0 && rename(draft, target->path) < 0) error = -errno;
  if (folder < 0) return error;
  if (error == 0 && fsync(folder) < 0 && errno != EINVAL && errno != ENOTSUP) error = -errno;
  close(folder);
  return error;
}

static int replace_target(FileWork *work, const Target *target) {
  char path[PATH_MAX];
  int draft = create_draft(target, path);
  if (draft < 0) return draft;
  int error = fill_draft(work, target, draft);
  if (close(draft) < 0 && error == 0) error = -errno;
  if (error == 0) error = rename_and_sync(work, path, target);
  if (error != 0) unlink(path);
  return error;
}

/* Nothing can be renamed over a mount point. Older systems tell of one only by that failure. */
int file_replace(FileWork *work) {
  Target target;
  int error = target_find(&target, work->path);
  if (error != 0) return error;
  if (target.kind == TARGET_ABSENT) return replace_target(work, &target);
  if (target.kind != TARGET_FILE) return file_write_to_stream(work);
  if (database_file_is_in_use(&target.status)) return FILE_ERROR_DATABASE;
  /* A rename asks only the folder, and would replace a file that is read-only. */
  if (faccessat(AT_FDCWD, target.path, W_OK, AT_EACCESS) < 0) return -errno;
  error = file_is_mount_point(target.path) ? -EBUSY : replace_target(work, &target);
  return error == -EBUSY ? file_overwrite(work) : error;
}

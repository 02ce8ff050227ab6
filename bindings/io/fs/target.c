#include "bindings/io/fs/target.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runtime/platform/files.h"

enum { MOST_LINKS = 40 };

int target_sibling(const Target *target, const char *name, char path[PATH_MAX]) {
  const char *slash = name[0] == '/' ? NULL : strrchr(target->path, '/');
  size_t kept = slash == NULL ? 0 : (size_t)(slash - target->path) + 1, size = strlen(name) + 1;
  if (kept + size > PATH_MAX) return -ENAMETOOLONG;
  memmove(path, target->path, kept);
  memcpy(path + kept, name, size);
  return 0;
}

static TargetKind kind_of(mode_t mode) {
  return S_ISREG(mode) ? TARGET_FILE : S_ISLNK(mode) ? TARGET_DESCRIPTOR : TARGET_OTHER;
}

int target_find(Target *target, const char *path) {
  target->kind = TARGET_ABSENT;
  target->path[0] = '\0';
  int error = target_sibling(target, path, target->path);
  for (int links = 0; error == 0 && links <= MOST_LINKS; links++) {
    if (lstat(target->path, &target->status) < 0) return errno == ENOENT ? 0 : -errno;
    if (!S_ISLNK(target->status.st_mode) || file_is_descriptor_link(&target->status)) {
      target->kind = kind_of(target->status.st_mode);
      return 0;
    }
    char name[PATH_MAX] = {0};
    if (readlink(target->path, name, sizeof name - 1) < 0) return -errno;
    error = target_sibling(target, name, target->path);
  }
  return error != 0 ? error : -ELOOP;
}

#include "runtime/platform/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#define ACCESS_LIST "system.posix_acl_access"

bool file_is_descriptor_link(const struct stat *status) {
  struct stat proc;
  return lstat("/proc/self", &proc) == 0 && proc.st_dev == status->st_dev;
}

int file_linked_descriptor(const char *path) {
  const char *slash = strrchr(path, '/'), *name = slash != NULL ? slash + 1 : path;
  char *end;
  long number = strtol(name, &end, 10);
  if (end == name || *end != '\0' || number < 0 || number > INT_MAX) return -1;
  struct stat linked, own;
  if (stat(path, &linked) < 0 || fstat((int)number, &own) < 0) return -1;
  return linked.st_dev == own.st_dev && linked.st_ino == own.st_ino ? (int)number : -1;
}

bool file_is_mount_point(const char *path) {
  struct statx status;
  return statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/* Extended attributes. */

typedef struct Attributes {
  char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
} Attributes;

/* Writing in place would also drop these, or make them anew. */
static bool vouches_for_content(const char *name) {
  return strcmp(name, "security.capability") == 0 || strcmp(name, "security.ima") == 0 ||
         strcmp(name, "security.evm") == 0;
}

static int copy_attribute(const char *path, int descriptor, const char *name, Attributes *room) {
  ssize_t size = getxattr(path, name, room->value, sizeof room->value);
  return size < 0 || fsetxattr(descriptor, name, room->value, (size_t)size, 0) < 0 ? -errno : 0;
}

/* The access control list comes last, since it may take away the right to set the others. */
static int copy_attributes(const char *path, int descriptor, Attributes *room) {
  ssize_t size = listxattr(path, room->names, sizeof room->names);
  if (size < 0) return errno == ENOTSUP ? 0 : -errno;
  bool has_access_list = false;
  for (const char *name = room->names; name < room->names + size; name += strlen(name) + 1) {
    bool is_access_list = strcmp(name, ACCESS_LIST) == 0;
    has_access_list |= is_access_list;
    if (is_access_list || vouches_for_content(name)) continue;
    int error = copy_attribute(path, descriptor, name, room);
    bool is_withheld = error == -EPERM || error == -EACCES || error == -ENOTSUP;
    if (error != 0 && error != -ENODATA && !is_withheld) return error;
  }
  if (has_access_list) return copy_attribute(path, descriptor, ACCESS_LIST, room);
  fremovexattr(descriptor, ACCESS_LIST);
  return 0;
}

int file_copy_attributes(const char *path, int descriptor) {
  Attributes *room = malloc(sizeof *room);
  if (room == NULL) return -ENOMEM;
  int error = copy_attributes(path, descriptor, room);
  free(room);
  return error;
}

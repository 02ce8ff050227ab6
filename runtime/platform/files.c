#include "runtime/platform/files.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <sys/xattr.h>

#define ACCESS_LIST "system.posix_acl_access"

bool file_is_descriptor_link(const struct stat *status) {
  struct stat proc;
  return lstat("/proc/self", &proc) == 0 && proc.st_dev == status->st_dev;
}

int file_copy_access_list(const char *path, int descriptor) {
  char *list = malloc(XATTR_SIZE_MAX);
  if (list == NULL) return -ENOMEM;
  ssize_t size = getxattr(path, ACCESS_LIST, list, XATTR_SIZE_MAX);
  int error = 0;
  if (size < 0)
    fremovexattr(descriptor, ACCESS_LIST);
  else if (fsetxattr(descriptor, ACCESS_LIST, list, (size_t)size, 0) < 0)
    error = -errno;
  free(list);
  return error;
}

/* Where a path leads, once the links at its end are followed. Not for the loop's thread. Errors are
 * negated errno values. */
#ifndef LULL_BINDINGS_IO_FS_TARGET_H
#define LULL_BINDINGS_IO_FS_TARGET_H

#include <limits.h>
#include <sys/stat.h>

typedef enum TargetKind {
  TARGET_ABSENT,
  TARGET_FILE,
  TARGET_DESCRIPTOR, /* a link that stands for an open file, as /dev/stdout does */
  TARGET_OTHER
} TargetKind;

typedef struct Target {
  TargetKind kind;
  struct stat status;
  char path[PATH_MAX];
} Target;

/* Unlike realpath, it also follows a link to a file that does not exist yet. */
int target_find(Target *target, const char *path);

/* Gives the path that `name` has when it is seen from the target's folder. */
int target_sibling(const Target *target, const char *name, char path[PATH_MAX]);

#endif

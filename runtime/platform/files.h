/* What is particular to Linux about files. Errors are negated errno values. */
#ifndef LULL_RUNTIME_PLATFORM_FILES_H
#define LULL_RUNTIME_PLATFORM_FILES_H

#include <stdbool.h>
#include <sys/stat.h>

/* Whether the symbolic link with this status stands for an open file and not for a name, as does
 * the one to which /dev/stdout leads. */
bool file_is_descriptor_link(const struct stat *status);

/* Gives `descriptor` the access control list of `path`. If that has none, the list that a new file
 * gets from its folder is removed. */
int file_copy_access_list(const char *path, int descriptor);

#endif

/* What is particular to Linux about files. Errors are negated errno values. */
#ifndef LULL_RUNTIME_PLATFORM_FILES_H
#define LULL_RUNTIME_PLATFORM_FILES_H

#include <stdbool.h>
#include <sys/stat.h>

/* Whether the symbolic link with this status stands for an open file and not for a name, as does
 * the one to which /dev/stdout leads. */
bool file_is_descriptor_link(const struct stat *status);

/* For the path of such a link: the descriptor of this process that it stands for, or -1. */
int file_linked_descriptor(const char *path);

/* Whether the file is mounted by itself. False where the system does not tell. */
bool file_is_mount_point(const char *path);

/* Gives `descriptor` the extended attributes of `path`, among them its access control list. If that
 * has none, the list that a new file gets from its folder is removed. Attributes that the system
 * keeps from this user are left out, and so are those that vouch for the old content. */
int file_copy_attributes(const char *path, int descriptor);

#endif

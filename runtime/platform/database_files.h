/* The files that SQLite has open in this process, and their locks. From any thread.
 *
 * SQLite uses POSIX locks, and a process loses those on a file when it closes any descriptor of
 * that file, such as one that only read it. So SQLite is given the three calls below in place of
 * the system's. They take its locks on one open file description for each file instead, where no
 * other descriptor can drop them. Other processes see no difference. */
#ifndef LULL_RUNTIME_PLATFORM_DATABASE_FILES_H
#define LULL_RUNTIME_PLATFORM_DATABASE_FILES_H

#include <stdbool.h>
#include <sys/stat.h>

/* As open, close and fcntl. */
int database_file_open(const char *path, int flags, int mode);
int database_file_close(int descriptor);
int database_file_control(int descriptor, int command, ...);

/* The errno value of this thread's first failed open since the last call, or 0. SQLite itself keeps
 * the last, which comes from trying again for reading only. */
int database_file_take_error(void);

/* Whether the file with this status is an open journal, or a database that is locked, as one in WAL
 * mode always is. The -wal and -shm files count as journals. */
bool database_file_is_in_use(const struct stat *status);

/* Whether it is an open journal whose database has not been removed. */
bool database_file_is_needed_journal(const struct stat *status);

#endif

/* The blocking half of lull.fs: what runs on a thread. It knows nothing of Lua. */
#ifndef LULL_BINDINGS_IO_FS_WORK_H
#define LULL_BINDINGS_IO_FS_WORK_H

#include <dirent.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>

typedef struct FileWork {
  const atomic_bool *is_cancelled; /* long work looks at it between pieces */

  /* What is asked. The memory is the caller's. */
  const char *path;
  const char *data; /* the bytes to write, or a second path */
  size_t size;
  int flags; /* as for `open`, or for `fstatat` */

  /* What comes of it, until file_work_clear. */
  int descriptor; /* or -1 */
  struct stat status;
  char *content;
  struct dirent **entries;
  size_t count; /* of `content` or `entries` */
} FileWork;

/* Each returns 0 or a negated errno value. */
typedef int FileOperation(FileWork *work);

/* Gives `descriptor` and `status`. Never waits for the other end of a FIFO. */
FileOperation file_open;

/* These three leave `descriptor` open instead if the path is no plain file: a pipe, say, which
 * could hold a thread for ever. */
FileOperation file_read, file_append, file_replace;

FileOperation file_stat, file_list, file_make_directory, file_remove, file_rename;

void file_work_clear(FileWork *work);

/* Writes all of `data`, and returns 0 or a negated errno value. Not for the loop's thread. */
int file_write_all(int descriptor, const char *data, size_t size);

/* How much long work does between looks at `is_cancelled`. */
#define FILE_PIECE ((size_t)4 * 1024 * 1024)

#endif

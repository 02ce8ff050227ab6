/* The blocking half of lull.fs: what runs on a thread. It knows nothing of Lua. */
#ifndef LULL_BINDINGS_IO_FS_WORK_H
#define LULL_BINDINGS_IO_FS_WORK_H

#include <stdatomic.h>
#include <sys/stat.h>

#include "runtime/base/bytes.h"

/* Beside the system's errors: the call would harm a database that SQLite has open. */
enum { FILE_ERROR_DATABASE = -5000 };
#define FILE_ERROR_DATABASE_CODE "EBUSY"
#define FILE_ERROR_DATABASE_TEXT "the file belongs to an open database"

typedef struct FileWork {
  const atomic_bool *is_cancelled; /* long work looks at it between pieces */

  /* What is asked. The memory is the caller's. */
  const char *path;
  const char *data; /* the bytes to write, or a second path */
  size_t size;
  int flags; /* as for `open`, or for `fstatat` */

  /* What comes of it, until file_work_clear. */
  int descriptor; /* or -1 */
  bool is_shared; /* it is a copy of one that the program had, and keeps that one's flags */
  struct stat status;
  Bytes content;
} FileWork;

/* Each returns 0, a negated errno value or FILE_ERROR_DATABASE. */
typedef int FileOperation(FileWork *work);

/* Gives `descriptor` and `status`. Never waits for the other end of a FIFO. */
FileOperation file_open;
FileOperation file_close;

/* These leave `descriptor` open instead if the path is no plain file: a pipe, say, which could hold
 * a thread for ever. */
FileOperation file_read, file_append, file_replace;

/* What file_replace does with a stream such as /dev/stdout, and with a file that has to stay. */
FileOperation file_write_to_stream, file_overwrite;

/* Gives as `content` the name of each entry and a NUL, and then its type and a NUL. */
FileOperation file_list;

/* Makes a private folder, and gives its path as `content`. `path` is the pattern for mkdtemp. */
FileOperation file_make_temporary_directory;

/* Gives the `descriptor` of folder_events_open. For a path that is no folder, that is for the
 * folder around it, and `content` is the name in there, with a NUL. */
FileOperation file_watch;

FileOperation file_stat, file_make_directory, file_remove, file_rename;

void file_work_clear(FileWork *work);

/* Writes all of `data`, and returns 0 or a negated errno value. Not for the loop's thread. */
int file_write_all(int descriptor, const char *data, size_t size);

/* Whether file_replace gives such names to its drafts. */
bool file_is_draft(const char *name);

/* "file", "directory" and so on. */
const char *file_type_name(mode_t mode);

/* How much long work does between looks at `is_cancelled`. */
#define FILE_PIECE ((size_t)4 * 1024 * 1024)

#endif

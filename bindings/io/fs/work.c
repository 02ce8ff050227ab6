#include "bindings/io/fs/work.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bindings/io/fs/target.h"
#include "runtime/platform/database_files.h"
#include "runtime/platform/files.h"
#include "runtime/platform/folder_events.h"

static int outcome(int result) { return result < 0 ? -errno : 0; }

int file_close(FileWork *work) {
  int error = outcome(close(work->descriptor));
  work->descriptor = -1;
  return error;
}

void file_work_clear(FileWork *work) {
  if (work->descriptor >= 0) file_close(work);
  bytes_clear(&work->content);
}

/* Opening. */

static int open_path(const char *path, int flags) {
  struct stat status;
  if ((flags & (O_TRUNC | O_EXCL)) == O_TRUNC && stat(path, &status) == 0 &&
      database_file_is_in_use(&status))
    return FILE_ERROR_DATABASE;
  int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
  return descriptor < 0 ? -errno : descriptor;
}

/* Opening /dev/stdout anew would empty a log that it leads to, write over what `print` wrote, and
 * fail on a socket. So the descriptor is copied. A plain file is still read from its start. */
static int open_linked(FileWork *work, const char *link) {
  int original = file_linked_descriptor(link), wanted = work->flags & O_ACCMODE;
  int granted = original < 0 ? -1 : fcntl(original, F_GETFL) & O_ACCMODE;
  bool is_plain = fstat(original, &work->status) == 0 && S_ISREG(work->status.st_mode);
  if (original == STDIN_FILENO && granted == O_RDONLY && wanted == O_WRONLY) return -EBADF;
  work->is_shared = (granted == wanted || granted == O_RDWR) && !(is_plain && wanted == O_RDONLY);
  if (!work->is_shared) {
    bool would_empty = (work->flags & O_TRUNC) != 0;
    return open_path(link, would_empty ? (work->flags & ~O_TRUNC) | O_APPEND : work->flags);
  }
  if (is_plain && (work->flags & O_APPEND) != 0 && lseek(original, 0, SEEK_END) < 0) return -errno;
  int descriptor = fcntl(original, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  return descriptor < 0 ? -errno : descriptor;
}

int file_open(FileWork *work) {
  Target target;
  bool is_linked = (work->flags & O_EXCL) == 0 && target_find(&target, work->path) == 0 &&
                   target.kind == TARGET_DESCRIPTOR;
  int result = is_linked ? open_linked(work, target.path) : open_path(work->path, work->flags);
  if (result < 0) return result;
  work->descriptor = result;
  if (fstat(work->descriptor, &work->status) < 0) return -errno;
  return S_ISDIR(work->status.st_mode) ? -EISDIR : 0;
}

/* Reading. */

/* The size is only a guess: a file may grow, and those of /proc claim to be empty. */
static int read_content(FileWork *work) {
  Bytes *content = &work->content;
  if (!bytes_reserve(content, (size_t)work->status.st_size + BUFSIZ)) return -ENOMEM;
  while (!atomic_load(work->is_cancelled)) {
    if (content->size == content->capacity && !bytes_reserve(content, BUFSIZ)) return -ENOMEM;
    size_t room = content->capacity - content->size;
    ssize_t count = TEMP_FAILURE_RETRY(read(work->descriptor, content->data + content->size,
                                            room < FILE_PIECE ? room : FILE_PIECE));
    if (count <= 0) return outcome((int)count);
    content->size += (size_t)count;
  }
  return -ECANCELED;
}

int file_read(FileWork *work) {
  work->flags = O_RDONLY;
  int error = file_open(work);
  if (error != 0 || !S_ISREG(work->status.st_mode)) return error;
  error = read_content(work);
  file_close(work);
  return error;
}

int file_stat(FileWork *work) {
  return outcome(fstatat(AT_FDCWD, work->path, &work->status, work->flags));
}

const char *file_type_name(mode_t mode) {
  switch (mode & S_IFMT) {
  case S_IFREG: return "file";
  case S_IFDIR: return "directory";
  case S_IFLNK: return "link";
  case S_IFIFO: return "fifo";
  case S_IFSOCK: return "socket";
  default: return "device";
  }
}

/* Folders. */

static int is_listed(const struct dirent *entry) {
  return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b) {
  return strcmp((*a)->d_name, (*b)->d_name);
}

static int add_text(FileWork *work, const char *text) {
  return bytes_append(&work->content, text, strlen(text) + 1) ? 0 : -ENOMEM;
}

/* Some file systems list no types. An entry that cannot be asked for its own counts as a file. */
static mode_t entry_mode(const char *folder, const struct dirent *entry) {
  if (entry->d_type != DT_UNKNOWN) return DTTOIF(entry->d_type);
  char path[PATH_MAX];
  struct stat status;
  bool fits = snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) < PATH_MAX;
  return fits && lstat(path, &status) == 0 ? status.st_mode : S_IFREG;
}

int file_list(FileWork *work) {
  int error = work->flags == AT_SYMLINK_NOFOLLOW ? file_stat(work) : 0;
  if (error != 0 || S_ISLNK(work->status.st_mode)) return error != 0 ? error : -ENOTDIR;
  struct dirent **entries;
  int count = scandir(work->path, &entries, is_listed, compare_names);
  if (count < 0) return -errno;
  for (int index = 0; index < count; index++) {
    if (error == 0) error = add_text(work, entries[index]->d_name);
    if (error == 0) error = add_text(work, file_type_name(entry_mode(work->path, entries[index])));
    free(entries[index]);
  }
  free((void *)entries);
  return error;
}

int file_make_directory(FileWork *work) { return outcome(mkdir(work->path, 0777)); }

int file_make_temporary_directory(FileWork *work) {
  if (add_text(work, work->path) != 0) return -ENOMEM;
  work->content.size--;
  return mkdtemp(work->content.data) == NULL ? -errno : 0;
}

/* A file is watched through its folder, so that it is still watched after it has been replaced. */
int file_watch(FileWork *work) {
  Target target;
  char folder[PATH_MAX];
  int error = file_stat(work);
  bool is_folder = S_ISDIR(work->status.st_mode);
  if (error == 0 && !is_folder) {
    if (realpath(work->path, target.path) == NULL) return -errno;
    error = target_sibling(&target, ".", folder);
    if (error == 0) error = add_text(work, strrchr(target.path, '/') + 1);
  }
  int result = error != 0 ? error : folder_events_open(is_folder ? work->path : folder);
  if (result < 0) return result;
  work->descriptor = result;
  return 0;
}

/* Names. */

/* Whoever removes an open database wants it gone, and its journals may then go too. */
int file_remove(FileWork *work) {
  if (lstat(work->path, &work->status) == 0 && database_file_is_needed_journal(&work->status))
    return FILE_ERROR_DATABASE;
  return outcome(remove(work->path));
}

static bool names_database_in_use(const char *path) {
  struct stat status;
  return lstat(path, &status) == 0 && database_file_is_in_use(&status);
}

int file_rename(FileWork *work) {
  if (names_database_in_use(work->path) || names_database_in_use(work->data))
    return FILE_ERROR_DATABASE;
  return outcome(rename(work->path, work->data));
}

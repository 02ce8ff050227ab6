#include "bindings/io/fs/work.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int outcome(int result) { return result < 0 ? -errno : 0; }

static int close_descriptor(FileWork *work) {
  int error = outcome(close(work->descriptor));
  work->descriptor = -1;
  return error;
}

void file_work_clear(FileWork *work) {
  if (work->descriptor >= 0) close_descriptor(work);
  for (size_t i = 0; work->entries != NULL && i < work->count; i++) free(work->entries[i]);
  free(work->entries);
  free(work->content);
  work->entries = NULL;
  work->content = NULL;
  work->count = 0;
}

int file_open(FileWork *work) {
  work->descriptor = open(work->path, work->flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
  if (work->descriptor < 0 || fstat(work->descriptor, &work->status) < 0) return -errno;
  return S_ISDIR(work->status.st_mode) ? -EISDIR : 0;
}

/* The size is only a guess: a file may grow, and those of /proc claim to be empty. */
static int read_content(FileWork *work) {
  size_t capacity = 0;
  while (!atomic_load(work->is_cancelled)) {
    if (work->count == capacity) {
      capacity += capacity == 0 ? (size_t)work->status.st_size + BUFSIZ : capacity / 2;
      char *content = realloc(work->content, capacity);
      if (content == NULL) return -ENOMEM;
      work->content = content;
    }
    size_t room = capacity - work->count;
    ssize_t count = TEMP_FAILURE_RETRY(
        read(work->descriptor, work->content + work->count, room < FILE_PIECE ? room : FILE_PIECE));
    if (count <= 0) return outcome((int)count);
    work->count += (size_t)count;
  }
  return -ECANCELED;
}

int file_read(FileWork *work) {
  work->flags = O_RDONLY;
  int error = file_open(work);
  if (error != 0 || !S_ISREG(work->status.st_mode)) return error;
  error = read_content(work);
  close_descriptor(work);
  return error;
}

/* The thread blocks SIGXFSZ, so a limit on file sizes fails the write and ends no process. */
int file_write_all(int descriptor, const char *data, size_t size) {
  while (size > 0) {
    ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, data, size));
    if (count <= 0) return count < 0 ? -errno : -EIO;
    data += count;
    size -= (size_t)count;
  }
  return 0;
}

/* In one system call, so that what several append at once is not mixed. */
int file_append(FileWork *work) {
  work->flags = O_WRONLY | O_APPEND | O_CREAT;
  int error = file_open(work);
  if (error != 0 || !S_ISREG(work->status.st_mode)) return error;
  error = file_write_all(work->descriptor, work->data, work->size);
  int closing = close_descriptor(work);
  return error != 0 ? error : closing;
}

int file_stat(FileWork *work) {
  return outcome(fstatat(AT_FDCWD, work->path, &work->status, work->flags));
}

static int is_listed(const struct dirent *entry) {
  return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b) {
  return strcmp((*a)->d_name, (*b)->d_name);
}

int file_list(FileWork *work) {
  int count = scandir(work->path, &work->entries, is_listed, compare_names);
  if (count < 0) return -errno;
  work->count = (size_t)count;
  return 0;
}

int file_make_directory(FileWork *work) { return outcome(mkdir(work->path, 0777)); }

int file_remove(FileWork *work) { return outcome(remove(work->path)); }

int file_rename(FileWork *work) { return outcome(rename(work->path, work->data)); }

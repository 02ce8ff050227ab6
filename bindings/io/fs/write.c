/* Writing to a file where it is: at its end, or over its content. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "bindings/io/fs/work.h"
#include "runtime/platform/database_files.h"

/* The thread blocks SIGXFSZ, so a limit on file sizes fails the write and ends no process. */
static int write_some(int descriptor, const char *data, size_t size, size_t *done) {
  ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, data + *done, size - *done));
  if (count <= 0) return count < 0 ? -errno : -EIO;
  *done += (size_t)count;
  return 0;
}

int file_write_all(int descriptor, const char *data, size_t size) {
  int error = 0;
  for (size_t done = 0; error == 0 && done < size;)
    error = write_some(descriptor, data, size, &done);
  return error;
}

/* As a rule this is one system call, so other processes' records do not get into it. After a
 * failure the part that was written is cut off again, unless something has come after it. */
static int write_record(int descriptor, const char *data, size_t size) {
  size_t done = 0;
  int error = size > 0 ? write_some(descriptor, data, size, &done) : 0;
  if (error != 0 || done == size) return error;
  off_t start = lseek(descriptor, 0, SEEK_CUR) - (off_t)done;
  while (error == 0 && done < size) error = write_some(descriptor, data, size, &done);
  struct stat status;
  if (error != 0 && fstat(descriptor, &status) == 0 && status.st_size == start + (off_t)done &&
      ftruncate(descriptor, start) == 0)
    lseek(descriptor, start, SEEK_SET);
  return error;
}

static int append(FileWork *work) { return write_record(work->descriptor, work->data, work->size); }

/* The part that makes the file longer goes first, so that want of room leaves the old content. */
static int overwrite(FileWork *work) {
  int file = work->descriptor;
  off_t old_size = lseek(file, 0, SEEK_END);
  if (old_size < 0) return -errno;
  size_t shared = (size_t)old_size < work->size ? (size_t)old_size : work->size;
  int error = write_record(file, work->data + shared, work->size - shared);
  if (error == 0) error = lseek(file, 0, SEEK_SET) < 0 ? -errno : 0;
  if (error == 0) error = file_write_all(file, work->data, shared);
  if (error != 0) return error;
  if (ftruncate(file, (off_t)work->size) < 0) return -errno;
  return fsync(file) < 0 && errno != EINVAL ? -errno : 0;
}

/* A file that a thread is writing to. The others wait, so that a failed write can be undone. */
typedef struct Claim {
  struct Claim *next;
  const struct stat *status;
} Claim;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static Claim *claims;

static Claim **find_claim(const struct stat *status) {
  Claim **link = &claims;
  while (*link != NULL &&
         ((*link)->status->st_dev != status->st_dev || (*link)->status->st_ino != status->st_ino))
    link = &(*link)->next;
  return link;
}

static int write_alone(FileWork *work, FileOperation *writer) {
  Claim claim = {.status = &work->status};
  pthread_mutex_lock(&mutex);
  while (*find_claim(claim.status) != NULL) pthread_cond_wait(&released, &mutex);
  *find_claim(claim.status) = &claim;
  pthread_mutex_unlock(&mutex);

  int error = atomic_load(work->is_cancelled) ? -ECANCELED : writer(work);

  pthread_mutex_lock(&mutex);
  *find_claim(claim.status) = claim.next;
  pthread_cond_broadcast(&released);
  pthread_mutex_unlock(&mutex);
  return error;
}

static int open_and_write(FileWork *work, int flags, FileOperation *writer) {
  work->flags = O_WRONLY | flags;
  int error = file_open(work);
  if (error != 0 || !S_ISREG(work->status.st_mode)) return error;
  if (database_file_is_in_use(&work->status)) return FILE_ERROR_DATABASE;
  error = write_alone(work, writer);
  int closing = file_close(work);
  return error != 0 ? error : closing;
}

int file_append(FileWork *work) { return open_and_write(work, O_APPEND | O_CREAT, append); }

int file_write_to_stream(FileWork *work) { return open_and_write(work, O_TRUNC, append); }

int file_overwrite(FileWork *work) { return open_and_write(work, 0, overwrite); }

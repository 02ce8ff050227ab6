#include "runtime/platform/database_files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Descriptor {
  struct Descriptor *next;
  int number;
} Descriptor;

typedef struct DatabaseFile {
  dev_t device;
  ino_t inode;
  Descriptor *descriptors; /* those that SQLite has open */
  /* The one that holds the locks, which stays open until all of those are closed; or -1 where
   * POSIX locks are kept. SQLite takes a lock through one descriptor and drops it through another.
   */
  int holder;
  bool is_writable;       /* `holder` is */
  struct flock read_lock; /* the last that was taken; F_UNLCK once all are dropped */
  atomic_bool is_locked;
  char database[]; /* the path of a journal's database; else empty */
} DatabaseFile;

/* Taking a file lock needs only the read side: SQLite takes one at a time on each file. */
static pthread_rwlock_t guard = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static void *files; /* a search tree */

static _Thread_local int first_error;

static int compare(const void *left, const void *right) {
  const DatabaseFile *a = left, *b = right;
  if (a->device != b->device) return a->device < b->device ? -1 : 1;
  return a->inode < b->inode ? -1 : a->inode > b->inode;
}

static DatabaseFile *find(const struct stat *status) {
  DatabaseFile key = {.device = status->st_dev, .inode = status->st_ino};
  DatabaseFile **found = tfind(&key, &files, compare);
  return found != NULL ? *found : NULL;
}

/* The link to the descriptor with that number, or the NULL at the end of the list. */
static Descriptor **link_to(DatabaseFile *file, int number) {
  Descriptor **link = &file->descriptors;
  while (*link != NULL && (*link)->number != number) link = &(*link)->next;
  return link;
}

/* Opening. */

static size_t database_path_length(const char *path) {
  const char *suffix = strrchr(path, '-');
  bool is_journal = suffix != NULL && (strcmp(suffix, "-wal") == 0 || strcmp(suffix, "-shm") == 0 ||
                                       strcmp(suffix, "-journal") == 0);
  return is_journal ? (size_t)(suffix - path) : 0;
}

/* Not if the system lacks such locks, nor if they would conflict with POSIX locks that the program
 * took through SQLite before lull was loaded. */
static bool can_hold_locks(int descriptor) {
  struct flock lock = {.l_type = F_WRLCK};
  return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 &&
         (lock.l_type == F_UNLCK || lock.l_pid != getpid());
}

static DatabaseFile *add_file(const struct stat *status, const char *path, int descriptor) {
  size_t length = database_path_length(path);
  DatabaseFile *file = calloc(1, sizeof *file + length + 1);
  if (file == NULL) return NULL;
  file->device = status->st_dev;
  file->inode = status->st_ino;
  file->holder = can_hold_locks(descriptor) ? descriptor : -1;
  file->read_lock.l_type = F_UNLCK;
  memcpy(file->database, path, length);
  if (tsearch(file, &files, compare) != NULL) return file;
  free(file);
  return NULL;
}

/* Closing is not enough: a child that is being started has a copy of the descriptor. */
static void drop_locks(int descriptor) {
  (void)fcntl(descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

/* A descriptor that only reads cannot take a write lock, so one that writes takes over from it. */
static void prefer_writable(DatabaseFile *file, int descriptor) {
  if (file->holder < 0 || file->is_writable) return;
  if (file->holder != descriptor) {
    if (fcntl(descriptor, F_OFD_SETLK, &file->read_lock) < 0) return;
    drop_locks(file->holder);
    if (*link_to(file, file->holder) == NULL) close(file->holder);
  }
  file->holder = descriptor;
  file->is_writable = true;
}

static int add_descriptor(const char *path, int flags, int number) {
  struct stat status;
  if (fstat(number, &status) < 0) return errno;
  if (!S_ISREG(status.st_mode)) return 0;
  Descriptor *descriptor = malloc(sizeof *descriptor);
  if (descriptor == NULL) return ENOMEM;
  pthread_rwlock_wrlock(&guard);
  DatabaseFile *file = find(&status);
  if (file == NULL) file = add_file(&status, path, number);
  if (file != NULL) {
    *descriptor = (Descriptor){file->descriptors, number};
    file->descriptors = descriptor;
    if ((flags & O_ACCMODE) == O_RDWR) prefer_writable(file, number);
  }
  pthread_rwlock_unlock(&guard);
  if (file != NULL) return 0;
  free(descriptor);
  return ENOMEM;
}

/* SQLite at once closes a descriptor that has the number of a standard stream. */
int database_file_open(const char *path, int flags, int mode) {
  int descriptor = open(path, flags, mode);
  if (descriptor >= 0 && descriptor <= STDERR_FILENO) return descriptor;
  int error = descriptor < 0 ? errno : add_descriptor(path, flags, descriptor);
  if (error == 0) return descriptor;
  if (descriptor >= 0) close(descriptor);
  if (first_error == 0) first_error = error;
  errno = error;
  return -1;
}

int database_file_take_error(void) {
  int error = first_error;
  first_error = 0;
  return error;
}

/* Closing. */

/* Returns whether the descriptor is to be closed now. */
static bool remove_descriptor(DatabaseFile *file, int number) {
  Descriptor **link = link_to(file, number), *descriptor = *link;
  if (descriptor == NULL) return true;
  *link = descriptor->next;
  free(descriptor);
  if (file->descriptors != NULL) return number != file->holder;
  if (file->holder >= 0) drop_locks(file->holder);
  if (file->holder >= 0 && file->holder != number) close(file->holder);
  tdelete(file, &files, compare);
  free(file);
  return true;
}

int database_file_close(int descriptor) {
  struct stat status;
  bool is_due = true;
  if (fstat(descriptor, &status) == 0) {
    pthread_rwlock_wrlock(&guard);
    DatabaseFile *file = find(&status);
    if (file != NULL) is_due = remove_descriptor(file, descriptor);
    pthread_rwlock_unlock(&guard);
  }
  return is_due ? close(descriptor) : 0;
}

/* Locks. */

static int lock_by_holder(DatabaseFile *file, int command, struct flock *lock) {
  lock->l_pid = 0;
  if (command == F_GETLK) return fcntl(file->holder, F_OFD_GETLK, lock);
  if (fcntl(file->holder, command == F_SETLK ? F_OFD_SETLK : F_OFD_SETLKW, lock) < 0) return -1;
  if (!file->is_writable && (lock->l_type == F_RDLCK || lock->l_len == 0)) file->read_lock = *lock;
  return 0;
}

static int lock_file(int descriptor, int command, struct flock *lock) {
  struct stat status;
  if (fstat(descriptor, &status) < 0) return -1;
  pthread_rwlock_rdlock(&guard);
  DatabaseFile *file = find(&status);
  int result = file != NULL && file->holder >= 0 ? lock_by_holder(file, command, lock)
                                                 : fcntl(descriptor, command, lock);
  int error = errno;
  if (file != NULL && result == 0 && command != F_GETLK)
    atomic_store(&file->is_locked, lock->l_type != F_UNLCK || lock->l_len != 0);
  pthread_rwlock_unlock(&guard);
  errno = error;
  return result;
}

/* The argument is passed on as a pointer whatever it is, as the C library itself does. */
int database_file_control(int descriptor, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  void *argument = va_arg(arguments, void *);
  va_end(arguments);
  if (command == F_GETLK || command == F_SETLK || command == F_SETLKW)
    return lock_file(descriptor, command, argument);
  return fcntl(descriptor, command, argument);
}

/* Questions. */

bool database_file_is_in_use(const struct stat *status) {
  pthread_rwlock_rdlock(&guard);
  const DatabaseFile *file = find(status);
  bool is_in_use = file != NULL && (file->database[0] != '\0' || atomic_load(&file->is_locked));
  pthread_rwlock_unlock(&guard);
  return is_in_use;
}

bool database_file_is_needed_journal(const struct stat *status) {
  pthread_rwlock_rdlock(&guard);
  const DatabaseFile *file = find(status);
  bool is_needed = file != NULL && access(file->database, F_OK) == 0;
  pthread_rwlock_unlock(&guard);
  return is_needed;
}

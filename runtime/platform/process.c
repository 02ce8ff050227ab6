#include "runtime/platform/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATH_SIZE = 64, DEEPEST_DESCENDANT = 8 };

const char process_own_program[] = "/proc/self/exe";

/* Waiting for children. */

static bool add_descriptor(ExitWatch *watch, int descriptor, void *owner) {
  struct epoll_event event = {.events = EPOLLIN, .data.ptr = owner};
  return epoll_ctl(watch->poller, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

int exit_watch_open(ExitWatch *watch) {
  watch->poller = epoll_create1(EPOLL_CLOEXEC);
  if (watch->poller < 0) return errno;
  watch->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (watch->wakeup >= 0 && add_descriptor(watch, watch->wakeup, NULL)) return 0;
  int error = errno;
  exit_watch_close(watch);
  return error;
}

void exit_watch_close(ExitWatch *watch) {
  if (watch->wakeup >= 0) close(watch->wakeup);
  close(watch->poller);
}

int exit_watch_add(ExitWatch *watch, pid_t pid, void *owner) {
  int descriptor = (int)syscall(SYS_pidfd_open, pid, 0);
  if (descriptor < 0 || add_descriptor(watch, descriptor, owner)) return descriptor;
  close(descriptor);
  return -1;
}

/* Closing alone would not do, while a process that is just starting has a copy. */
void exit_watch_remove(ExitWatch *watch, int descriptor) {
  (void)epoll_ctl(watch->poller, EPOLL_CTL_DEL, descriptor, NULL); /* it was added */
  close(descriptor);
}

void *exit_watch_wait(ExitWatch *watch, int milliseconds) {
  struct epoll_event event;
  if (epoll_wait(watch->poller, &event, 1, milliseconds) != 1) return NULL;
  if (event.data.ptr == NULL) (void)eventfd_read(watch->wakeup, &(eventfd_t){0});
  return event.data.ptr;
}

void exit_watch_wake(ExitWatch *watch) { (void)eventfd_write(watch->wakeup, 1); }

/* Looking at other processes. */

/* Reads the start of one of a thread's files as a string. False, with errno set, if it cannot. */
static bool read_about(pid_t pid, pid_t thread, const char *name, char *text, size_t size) {
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, thread, name);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  ssize_t count = read(file, text, size - 1);
  close(file);
  if (count >= 0) text[count] = '\0';
  return count >= 0;
}

bool process_is_running(pid_t pid) {
  char text[128];
  if (!read_about(pid, pid, "stat", text, sizeof text)) return errno != ENOENT && errno != ESRCH;
  const char *name_end = strrchr(text, ')');
  return name_end != NULL && strncmp(name_end, ") Z", 3) != 0;
}

static bool visit_numbers(const char *path, void (*visit)(pid_t, void *), void *context) {
  DIR *folder = opendir(path);
  if (folder == NULL) return false;
  for (struct dirent *entry; (entry = readdir(folder)) != NULL;) {
    long number = strtol(entry->d_name, NULL, 10);
    if (number > 0) visit((pid_t)number, context);
  }
  closedir(folder);
  return true;
}

bool process_visit_all(void (*visit)(pid_t pid, void *context), void *context) {
  return visit_numbers("/proc", visit, context);
}

/* What holds up a process, in rising order of what it proves. */
typedef enum Blockage {
  NOT_BLOCKED,
  BY_OTHER_PIPE, /* as is every earlier stage of a pipeline whose last is blocked */
  BY_THE_PIPE
} Blockage;

typedef struct Inquiry {
  pid_t pid;
  ino_t pipe;
  int depth;
  Blockage blockage;
} Inquiry;

static Blockage blockage_of(pid_t pid, ino_t pipe, int depth);

static Blockage blockage_of_write(const Inquiry *inquiry, unsigned long descriptor) {
  char path[PATH_SIZE];
  struct stat status;
  (void)snprintf(path, sizeof path, "/proc/%d/fd/%lu", inquiry->pid, descriptor);
  if (stat(path, &status) != 0 || !S_ISFIFO(status.st_mode)) return NOT_BLOCKED;
  return status.st_ino == inquiry->pipe ? BY_THE_PIPE : BY_OTHER_PIPE;
}

/* A child that can still end may be the one that its parent waits for. */
static Blockage blockage_of_children(const Inquiry *inquiry, pid_t thread) {
  char text[512], *next = text;
  if (inquiry->depth == DEEPEST_DESCENDANT ||
      !read_about(inquiry->pid, thread, "children", text, sizeof text))
    return NOT_BLOCKED;
  Blockage most = NOT_BLOCKED;
  for (pid_t child; (child = (pid_t)strtol(next, &next, 10)) > 0;) {
    Blockage blockage = blockage_of(child, inquiry->pipe, inquiry->depth + 1);
    if (blockage == NOT_BLOCKED && process_is_running(child)) return NOT_BLOCKED;
    if (blockage > most) most = blockage;
  }
  return most;
}

/* The file has "running", or the number and arguments of the call in which the thread sleeps. */
static Blockage blockage_of_thread(const Inquiry *inquiry, pid_t thread) {
  char text[256], *next = text;
  if (!read_about(inquiry->pid, thread, "syscall", text, sizeof text)) return NOT_BLOCKED;
  long call = strtol(text, &next, 10);
  if (next == text) return NOT_BLOCKED;
  unsigned long arguments[3];
  for (int i = 0; i < 3; i++) arguments[i] = strtoul(next, &next, 16);
  switch (call) {
  case SYS_write:
  case SYS_writev:
  case SYS_sendfile: return blockage_of_write(inquiry, arguments[0]);
  case SYS_splice: return blockage_of_write(inquiry, arguments[2]);
  case SYS_wait4:
  case SYS_waitid: return blockage_of_children(inquiry, thread);
  default: return NOT_BLOCKED;
  }
}

static void inquire_of_thread(pid_t thread, void *context) {
  Inquiry *inquiry = context;
  if (inquiry->blockage == BY_THE_PIPE) return;
  Blockage blockage = blockage_of_thread(inquiry, thread);
  if (blockage > inquiry->blockage) inquiry->blockage = blockage;
}

static Blockage blockage_of(pid_t pid, ino_t pipe, int depth) {
  char path[PATH_SIZE];
  Inquiry inquiry = {pid, pipe, depth, NOT_BLOCKED};
  (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
  visit_numbers(path, inquire_of_thread, &inquiry);
  return inquiry.blockage;
}

bool process_is_blocked_on_pipe(pid_t pid, ino_t pipe) {
  return blockage_of(pid, pipe, 0) == BY_THE_PIPE;
}

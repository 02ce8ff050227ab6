#include "bindings/io/process/child.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/platform/thread.h"
#include "runtime/scheduler/wait.h"

/* How long to wait for SIGKILL to take effect, which it may never do: on a dead disk, say. */
#define KILL_PATIENCE SECOND

enum { LONGEST_PAUSE_MS = 32 };

void child_release(Child *child) {
  if (atomic_fetch_sub(&child->references, 1) > 1) return;
  inbox_release(child->inbox);
  pthread_mutex_destroy(&child->mutex);
  free(child);
}

/* Signals. */

int child_signal(Child *child, int signal) {
  pthread_mutex_lock(&child->mutex);
  int error = child->is_reaped ? ESRCH : kill(child->pid, signal) < 0 ? errno : 0;
  pthread_mutex_unlock(&child->mutex);
  return error;
}

/* Returns whether the group is still there. Its number is not reused while it has members, so a
 * process that bears the number of our reaped child shows that the group has died out. */
static bool signal_group(Child *child, int signal) {
  pthread_mutex_lock(&child->mutex);
  if (!child->group_is_gone) {
    bool is_reused = child->is_reaped && getpgid(child->pid) >= 0;
    child->group_is_gone = is_reused || (kill(-child->pid, signal) < 0 && errno == ESRCH);
  }
  bool remains = !child->group_is_gone;
  pthread_mutex_unlock(&child->mutex);
  return remains;
}

/* A process that is stopped must go on, to see the request. */
static bool ask_to_end(Child *child) {
  return signal_group(child, SIGTERM) && signal_group(child, SIGCONT);
}

static bool is_running(long pid) {
  char text[128];
  snprintf(text, sizeof text, "/proc/%ld/stat", pid);
  FILE *file = fopen(text, "re");
  if (file == NULL) return errno != ENOENT && errno != ESRCH;
  text[fread(text, 1, sizeof text - 1, file)] = '\0';
  fclose(file);
  const char *name_end = strrchr(text, ')');
  return name_end != NULL && strncmp(name_end, ") Z", 3) != 0;
}

/* Orphans that have ended stay in their group until init reaps them, which in a container may be
 * never. Only /proc tells them from the living. */
static bool has_running_member(pid_t group) {
  DIR *processes = opendir("/proc");
  if (processes == NULL) return true;
  bool found = false;
  for (struct dirent *entry; !found && (entry = readdir(processes)) != NULL;) {
    long pid = strtol(entry->d_name, NULL, 10);
    found = pid > 0 && getpgid((pid_t)pid) == group && is_running(pid);
  }
  closedir(processes);
  return found;
}

static bool is_gone(Child *child) {
  return child_signal(child, 0) == ESRCH &&
         (!signal_group(child, 0) || !has_running_member(child->pid));
}

static void block_until_gone(Child *child, Nanoseconds deadline) {
  for (unsigned pause = 1; !is_gone(child) && clock_real() < deadline;) {
    uv_sleep(pause);
    if (pause < LONGEST_PAUSE_MS) pause *= 2;
  }
}

/* Threads. Each holds a reference, which passes to its message. */

static void post(Child *child, Message *message) {
  if (!inbox_post(child->inbox, message)) child_release(child);
}

static void *reap(void *argument) {
  Child *child = argument;
  siginfo_t ignored;
  TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child->pid, &ignored, WEXITED | WNOWAIT));
  pthread_mutex_lock(&child->mutex);
  child->is_status_lost = waitpid(child->pid, &child->status, WNOHANG) != child->pid;
  child->is_reaped = true;
  pthread_mutex_unlock(&child->mutex);
  signal_group(child, 0);
  post(child, &child->ended);
  return NULL;
}

static void *enforce_stop(void *argument) {
  Child *child = argument;
  block_until_gone(child, clock_real() + CHILD_GRACE);
  if (signal_group(child, SIGKILL)) block_until_gone(child, clock_real() + KILL_PATIENCE);
  post(child, &child->stopped);
  return NULL;
}

static int start_thread(Child *child, void *(*run)(void *)) {
  pthread_t thread;
  atomic_fetch_add(&child->references, 1);
  int error = thread_start(&thread, run, child);
  if (error != 0)
    atomic_fetch_sub(&child->references, 1);
  else
    pthread_detach(thread);
  return error;
}

/* The loop's side. */

/* A member of a family always has a message to come, whose reference keeps it alive. */
static void update_family(Child *child) {
  list_remove(&child->link);
  if ((!child->has_ended || child->is_stopping) && !child->family->has_stopped)
    list_append(&child->family->members, &child->link);
}

static void deliver_ended(Message *message) {
  Child *child = CONTAINER_OF(message, Child, ended);
  child->has_ended = true;
  wait_wake_all(&child->waiters, 0);
  update_family(child);
  child_release(child);
}

static void deliver_stopped(Message *message) {
  Child *child = CONTAINER_OF(message, Child, stopped);
  child->is_stopping = false;
  wait_wake_all(&child->closers, 0);
  update_family(child);
  child_release(child);
}

static int abandon(pid_t pid, int error) {
  kill(-pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
  return error;
}

int child_adopt(pid_t pid, Inbox *inbox, Family *family, Child **result) {
  Child *child = malloc(sizeof *child);
  if (child == NULL) return abandon(pid, ENOMEM);
  *child = (Child){.pid = pid,
                   .inbox = inbox_retain(inbox),
                   .references = 1,
                   .family = family,
                   .ended.deliver = deliver_ended,
                   .stopped.deliver = deliver_stopped,
                   .mutex = PTHREAD_MUTEX_INITIALIZER};
  list_init(&child->link);
  list_init(&child->waiters);
  list_init(&child->closers);
  int error = start_thread(child, reap);
  if (error != 0) {
    child_release(child);
    return abandon(pid, error);
  }
  update_family(child);
  *result = child;
  return 0;
}

void child_stop(Child *child) {
  if (child->is_stopping || !ask_to_end(child)) return;
  child->is_stopping = start_thread(child, enforce_stop) == 0;
  if (!child->is_stopping) signal_group(child, SIGKILL);
  update_family(child);
}

void family_stop(Family *family, Nanoseconds grace) {
  List *members = &family->members;
  family->has_stopped = true;
  for (Link *link = members->next; link != members; link = link->next) {
    Child *child = CONTAINER_OF(link, Child, link);
    if (!child->is_stopping) ask_to_end(child);
  }
  Nanoseconds deadline = clock_real() + grace;
  for (Link *link = members->next; link != members; link = link->next) {
    Child *child = CONTAINER_OF(link, Child, link);
    block_until_gone(child, deadline);
    signal_group(child, SIGKILL);
  }
  for (deadline = clock_real() + grace; !list_is_empty(members); list_remove(members->next))
    block_until_gone(CONTAINER_OF(members->next, Child, link), deadline);
}

#include "bindings/io/process/child.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/platform/process.h"
#include "runtime/platform/thread.h"

/* How long to wait for SIGKILL to take effect, which it may never do: on a dead disk, say. */
#define KILL_TIMEOUT SECOND

/* Nothing announces the end of a process group, so the reaper polls while one is being stopped. It
 * rests this long between rounds, and at least REST_FACTOR times as long as a round took. */
#define POLL_PERIOD (2 * MILLISECOND)
enum { REST_FACTOR = 10 };

/* How long a group may outlast its leader before it is suspected of holding only zombies. */
#define ZOMBIE_DELAY (10 * MILLISECOND)

typedef struct Reaper {
  ExitWatch watch;
  SignalListener sigchld; /* listens only in a program that ignores SIGCHLD */
  bool is_closed;
} Reaper;

/* Guards all below, and so keeps a signal from going to a pid that has just been given up. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t child_has_gone = PTHREAD_COND_INITIALIZER;
static Reaper *reaper;                         /* NULL while there are no children */
static List children = {&children, &children}; /* those that are not reaped, or are stopping */
static List polled = {&polled, &polled};       /* those that are stopping, or have no descriptor */

#define POLLED_CHILD(link) CONTAINER_OF(link, Child, polled_link)

/* Returns whether the group is still there. Its number is not reused while it has members, so a
 * process that bears the number of our reaped child shows that the group has died out. */
static bool signal_group(Child *child, int signal) {
  if (!child->group_is_gone) {
    bool is_reused = child->is_reaped && getpgid(child->pid) >= 0;
    child->group_is_gone = is_reused || (kill(-child->pid, signal) < 0 && errno == ESRCH);
  }
  return !child->group_is_gone;
}

/* Opening and closing the reaper. */

static void *run_reaper(void *argument);

static void ignore_signal(SignalListener *listener, const siginfo_t *signal) {
  (void)listener, (void)signal;
}

/* While SIGCHLD is ignored, the system throws away the status of every child. */
static void keep_statuses(Reaper *self) {
  if (!signals_is_ignored(SIGCHLD)) return;
  self->sigchld.receive = ignore_signal;
  sigemptyset(&self->sigchld.wanted);
  sigaddset(&self->sigchld.wanted, SIGCHLD);
  (void)signals_listen(&self->sigchld); /* a status that is lost all the same is reported */
}

/* The program counts on the system to reap its own children, also those that ended meanwhile. */
static void stop_keeping_statuses(Reaper *self) {
  if (!self->sigchld.is_listening) return;
  signals_forget(&self->sigchld);
  while (waitpid(-1, NULL, WNOHANG) > 0) continue;
}

/* Returns 0 or an errno value. */
static int open_reaper(void) {
  if (reaper != NULL) return 0;
  Reaper *self = calloc(1, sizeof *self);
  if (self == NULL) return ENOMEM;
  pthread_t thread;
  int error = exit_watch_open(&self->watch);
  if (error == 0 && (error = thread_start(&thread, run_reaper, self)) != 0)
    exit_watch_close(&self->watch);
  if (error != 0) {
    free(self);
    return error;
  }
  pthread_detach(thread);
  keep_statuses(self);
  reaper = self;
  return 0;
}

/* The thread must not be waiting in the watch: it is the caller, or has yet to get the lock. */
static void close_reaper_if_idle(void) {
  if (reaper == NULL || !list_is_empty(&children)) return;
  exit_watch_close(&reaper->watch);
  stop_keeping_statuses(reaper);
  reaper->is_closed = true;
  reaper = NULL;
}

/* Puts the child in the lists that its state calls for. */
static void update_lists(Child *child) {
  if (child->is_reaped && !child->is_stopping) {
    list_remove(&child->link);
    close_reaper_if_idle();
    pthread_cond_broadcast(&child_has_gone);
  } else if (list_is_empty(&child->link)) {
    list_append(&children, &child->link);
  }
  if (!child->is_stopping && (child->is_reaped || child->descriptor >= 0)) {
    list_remove(&child->polled_link);
  } else if (list_is_empty(&child->polled_link)) {
    if (list_is_empty(&polled)) exit_watch_wake(&reaper->watch);
    list_append(&polled, &child->polled_link);
  }
}

/* The reaper's work. Each of the first three may free the child. */

static void end_stop(Child *child) {
  child->is_stopping = false;
  update_lists(child);
  operation_complete(child->stop);
  operation_release(&child->life);
}

/* Returns whether the child had ended. */
static bool reap(Child *child) {
  pid_t result = waitpid(child->pid, &child->status, WNOHANG);
  if (result == 0) return false;
  child->is_status_lost = result < 0;
  child->is_reaped = true;
  child->reaped_at = clock_real();
  if (child->descriptor >= 0) exit_watch_remove(&reaper->watch, child->descriptor);
  bool has_stopped = !signal_group(child, 0) && child->is_stopping;
  update_lists(child);
  operation_complete(&child->life);
  if (has_stopped) end_stop(child);
  return true;
}

static void poll_child(Child *child, Nanoseconds now) {
  if (!child->is_reaped && child->descriptor < 0 && reap(child)) return;
  if (!child->is_stopping) return;
  if ((child->is_reaped && !signal_group(child, 0)) ||
      (child->is_killed && now >= child->deadline)) {
    end_stop(child);
  } else if (now >= child->deadline) {
    signal_group(child, SIGKILL);
    child->is_killed = true;
    child->deadline = now + KILL_TIMEOUT;
  }
}

/* Orphans that have ended stay in their group until init reaps them, which in a container may be
 * never. Only a search of all processes tells that no other member is left. So it is the last
 * resort: one search serves every group in doubt, and none is made while a known member runs. */

typedef struct Doubts {
  Child **children; /* in the order of their pids */
  size_t count;
} Doubts;

static bool is_in_doubt(Child *child, Nanoseconds now) {
  if (!child->is_reaped || now - child->reaped_at < ZOMBIE_DELAY) return false;
  pid_t known = child->survivor;
  if (known != 0 && getpgid(known) == child->pid && process_is_running(known)) return false;
  child->survivor = 0;
  return true;
}

static int compare_pids(const void *a, const void *b) {
  return (*(Child *const *)a)->pid - (*(Child *const *)b)->pid;
}

static int compare_to_pid(const void *pid, const void *child) {
  return *(const pid_t *)pid - (*(Child *const *)child)->pid;
}

static void note_survivor(pid_t pid, void *context) {
  const Doubts *doubts = context;
  pid_t group = getpgid(pid);
  Child **found = bsearch(&group, doubts->children, doubts->count, sizeof(Child *), compare_to_pid);
  if (found != NULL && (*found)->survivor == 0 && process_is_running(pid)) (*found)->survivor = pid;
}

static void end_stops_of_zombies(size_t most, Nanoseconds now) {
  Doubts doubts = {malloc(most * sizeof(Child *)), 0};
  if (doubts.children == NULL) return;
  for (Link *link = polled.next; link != &polled; link = link->next)
    if (is_in_doubt(POLLED_CHILD(link), now)) doubts.children[doubts.count++] = POLLED_CHILD(link);
  qsort(doubts.children, doubts.count, sizeof(Child *), compare_pids);
  if (doubts.count > 0 && process_visit_all(note_survivor, &doubts))
    for (size_t i = 0; i < doubts.count; i++)
      if (doubts.children[i]->survivor == 0) end_stop(doubts.children[i]);
  free(doubts.children);
}

/* Returns the time for the next round. */
static Nanoseconds poll_children(Nanoseconds now) {
  size_t count = 0;
  for (Link *link = polled.next, *next; link != &polled; link = next, count++) {
    next = link->next;
    poll_child(POLLED_CHILD(link), now);
  }
  if (count > 0) end_stops_of_zombies(count, now);
  return now + POLL_PERIOD + REST_FACTOR * (clock_real() - now);
}

static void *run_reaper(void *argument) {
  Reaper *self = argument;
  pthread_mutex_lock(&lock);
  for (Nanoseconds next_round = 0; !self->is_closed;) {
    int timeout = list_is_empty(&polled) ? -1 : (int)(POLL_PERIOD / MILLISECOND);
    pthread_mutex_unlock(&lock);
    Child *ended = exit_watch_wait(&self->watch, timeout);
    pthread_mutex_lock(&lock);
    if (ended != NULL) reap(ended);
    Nanoseconds now = clock_real();
    if (now >= next_round) next_round = poll_children(now);
  }
  pthread_mutex_unlock(&lock);
  free(self);
  return NULL;
}

/* The loop's side. */

static void release_child(Operation *life) {
  Child *child = (Child *)life;
  if (child->stop != NULL) operation_release(child->stop);
}

static Child *new_child(Loop *loop) {
  static const OperationKind life_kind = {.release = release_child}, stop_kind = {0};
  Child *child = operation_new(loop, &life_kind, sizeof *child);
  if (child == NULL) return NULL;
  list_init(&child->link);
  list_init(&child->polled_link);
  child->stop = operation_new(loop, &stop_kind, sizeof *child->stop);
  if (child->stop != NULL) return child;
  operation_release(&child->life);
  return NULL;
}

/* All that can fail comes first, so that a program which has started is never given up. */
int child_launch(Loop *loop, Launch *launch, Child **result) {
  Child *child = new_child(loop);
  if (child == NULL) return -ENOMEM;
  pthread_mutex_lock(&lock);
  int error = -open_reaper();
  if (error == 0) error = launch_program(launch);
  if (error == 0) {
    *result = child;
    child->pid = launch->pid;
    child->descriptor = exit_watch_add(&reaper->watch, child->pid, child);
    operation_start(&child->life);
    update_lists(child);
  } else {
    close_reaper_if_idle();
    operation_release(&child->life);
  }
  pthread_mutex_unlock(&lock);
  return error;
}

int child_signal(Child *child, int signal) {
  pthread_mutex_lock(&lock);
  int error = child->is_reaped ? ESRCH : kill(child->pid, signal) < 0 ? errno : 0;
  pthread_mutex_unlock(&lock);
  return error;
}

/* A process that is suspended needs SIGCONT to see the request. */
static void begin_stop(Child *child, Nanoseconds deadline) {
  if (child->is_stopping && deadline < child->deadline) child->deadline = deadline;
  if (child->stop->is_running || !signal_group(child, SIGTERM)) return;
  signal_group(child, SIGCONT);
  if (open_reaper() != 0) {
    signal_group(child, SIGKILL);
    return;
  }
  child->is_stopping = true;
  child->is_killed = false;
  child->deadline = deadline;
  operation_retain(&child->life);
  operation_start(child->stop);
  update_lists(child);
}

void child_stop(Child *child) {
  pthread_mutex_lock(&lock);
  begin_stop(child, clock_real() + CHILD_GRACE);
  pthread_mutex_unlock(&lock);
}

static bool belongs_to(const Link *link, const Loop *loop) {
  return CONTAINER_OF(link, Child, link)->life.inbox == loop_inbox(loop);
}

static bool has_children(const Loop *loop) {
  const Link *link = children.next;
  while (link != &children && !belongs_to(link, loop)) link = link->next;
  return link != &children;
}

static void await_children(const Loop *loop, Nanoseconds deadline) {
  struct timespec until = {.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND};
  while (has_children(loop))
    if (pthread_cond_clockwait(&child_has_gone, &lock, CLOCK_MONOTONIC, &until) != 0) break;
}

/* The reaper may be late with SIGKILL, and the program does not wait for it. */
void children_stop(Loop *loop, Nanoseconds grace) {
  Nanoseconds deadline = clock_real() + grace;
  pthread_mutex_lock(&lock);
  for (Link *link = children.next; link != &children; link = link->next)
    if (belongs_to(link, loop)) begin_stop(CONTAINER_OF(link, Child, link), deadline);
  await_children(loop, deadline);
  for (Link *link = children.next; link != &children; link = link->next)
    if (belongs_to(link, loop)) signal_group(CONTAINER_OF(link, Child, link), SIGKILL);
  await_children(loop, deadline + grace);
  pthread_mutex_unlock(&lock);
}

/* The life of a child process. A thread waits for that one child, so nobody else's is reaped and
 * SIGCHLD is left alone; another sees to its stopping. Both go on while no loop runs, and on real
 * time. The functions here are for the loop's thread, and none calls Lua. */
#ifndef LULL_BINDINGS_IO_PROCESS_CHILD_H
#define LULL_BINDINGS_IO_PROCESS_CHILD_H

#include <pthread.h>
#include <sys/types.h>

#include "runtime/scheduler/loop.h"

/* From SIGTERM to SIGKILL. */
#define CHILD_GRACE SECOND

/* The children of one Lua state that are running or being stopped. */
typedef struct Family {
  List members;
  bool has_stopped;
} Family;

typedef struct Child {
  pid_t pid; /* also that of its process group */
  Inbox *inbox;
  atomic_int references;

  /* The loop's. */
  Link link;
  Family *family;
  List waiters; /* woken with outcome 0 when it has ended */
  List closers; /* the same when it has stopped */
  bool has_ended, is_stopping;
  Message ended, stopped;

  /* The mutex keeps a signal from going to a pid that has just been given up. */
  pthread_mutex_t mutex;
  bool is_reaped;
  bool group_is_gone;

  /* Set once it has ended. */
  int status; /* as from waitpid */
  bool is_status_lost;
} Child;

/* Takes charge of a child that has just started. Returns 0; or an errno value, having killed it. */
int child_adopt(pid_t pid, Inbox *inbox, Family *family, Child **result);

/* The child runs on, and is still reaped. */
void child_release(Child *child);

/* Signals the child alone. Returns 0 or an errno value. */
int child_signal(Child *child, int signal);

/* Begins to stop the child and its group. Sets `is_stopping` if there is anything to wait for. */
void child_stop(Child *child);

/* For the end of the program: stops a whole family, blocking for little more than `grace`. */
void family_stop(Family *family, Nanoseconds grace);

#endif

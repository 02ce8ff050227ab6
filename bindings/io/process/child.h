/* The life of a child process. One thread, the reaper, serves all children for as long as there are
 * any. It reaps those alone, and sees to their stopping, on real time and also while no loop runs.
 * The functions here are for the loop's thread, and none calls Lua. */
#ifndef LULL_BINDINGS_IO_PROCESS_CHILD_H
#define LULL_BINDINGS_IO_PROCESS_CHILD_H

#include "bindings/io/process/launch.h"
#include "runtime/work/operation.h"

/* From SIGTERM to SIGKILL. */
#define CHILD_GRACE SECOND

typedef struct Child {
  Operation life;  /* completes when it has been reaped; release this to let go of the child */
  Operation *stop; /* runs from child_stop until the whole group has gone */
  pid_t pid;       /* also that of its process group */
  int status;      /* as from waitpid, once `life` has completed */
  bool is_status_lost;

  /* The rest is shared with the reaper. */
  Link link, polled_link;
  int descriptor; /* of the exit watch, or -1 */
  bool is_reaped, group_is_gone, is_stopping, is_killed;
  Nanoseconds deadline; /* of the present phase of the stop */
  Nanoseconds reaped_at;
  pid_t survivor; /* a member of the group that was last seen running, or 0 */
} Child;

/* Starts the program. Returns 0 or a negated errno value. */
int child_launch(Loop *loop, Launch *launch, Child **result);

/* Signals the child alone. Returns 0 or an errno value. */
int child_signal(Child *child, int signal);

/* Begins to stop the child and its group. Starts `stop` if there is anything to wait for. */
void child_stop(Child *child);

/* For the end of the program: stops every child of the loop that still runs, and blocks for little
 * more than `grace`. */
void children_stop(Loop *loop, Nanoseconds grace);

#endif

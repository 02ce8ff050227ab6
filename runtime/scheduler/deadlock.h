/* Ending a deadlock: a state in which every task waits, and nothing can wake any of them. */
#ifndef LULL_RUNTIME_SCHEDULER_DEADLOCK_H
#define LULL_RUNTIME_SCHEDULER_DEADLOCK_H

#include "runtime/scheduler/loop.h"

/* Under virtual time it is also a deadlock if only daemons have run for this many jumps. */
#define MOST_DAEMON_JUMPS 1000000

/* Whether a task that is no daemon has a sleep or a timeout running. */
bool deadlock_awaits_timer(Loop *loop);

static inline bool deadlock_is_among_daemons(const Loop *loop) {
  return loop->daemon_jumps > MOST_DAEMON_JUMPS;
}

/* Announces EVENT_DEADLOCK, and cancels the tasks under deadlock_scope through their shields. At
 * least one task is ready afterwards. */
void deadlock_break(Loop *loop);

/* The scope that holds the deadlock: the line at the prompt, or else the innermost run that holds
 * all of it. So a script can catch a deadlock from `lull.run` under the command, where it has a run
 * around it, as it can under plain Lua. */
Scope *deadlock_scope(Loop *loop);

#endif

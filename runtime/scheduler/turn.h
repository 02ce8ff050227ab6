/* Driving a loop that has started. A turn polls libuv, expires timers, and resumes the tasks that
 * are then ready. Callbacks only wake or cancel tasks: Lua code runs in tasks alone. */
#ifndef LULL_RUNTIME_SCHEDULER_TURN_H
#define LULL_RUNTIME_SCHEDULER_TURN_H

#include "runtime/scheduler/loop.h"

/* Takes turns until the outermost run has no task left. Never raises. */
void loop_drive(Loop *loop);

static inline bool loop_has_tasks(const Loop *loop) {
  return !list_is_empty(&loop->root->children);
}

/* For a host that sleeps in the loop's place, on real time. If `wakes_tasks`, it may also call Lua
 * between turns, so tasks that all wait for each other are no deadlock. */
void loop_give_to_host(Loop *loop, bool wakes_tasks);

/* For such a host: one turn that never sleeps; and how many milliseconds, or -1, it may sleep on
 * libuv's descriptor before the next. */
void loop_step(Loop *loop);
int loop_step_timeout(Loop *loop);

#endif

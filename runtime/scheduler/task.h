/* A task is a coroutine that the loop resumes, with a place in the tree of scopes. */
#ifndef LULL_RUNTIME_SCHEDULER_TASK_H
#define LULL_RUNTIME_SCHEDULER_TASK_H

#include "runtime/scheduler/loop.h"
#include "runtime/scheduler/scope.h"

static inline bool task_has_ended(const Task *task) { return task->state >= TASK_DONE; }

/* What the search for stuck tasks has found of a wait. */
enum { FINDING_NONE, FINDING_CLEARED, FINDING_SUSPECT, FINDING_STUCK, FINDING_REPORTED };

static inline bool task_is_stuck(const Task *task) {
  return task->state == TASK_WAITING && task->wait.own.finding >= FINDING_STUCK;
}

static inline bool task_is_cancelled(const Task *task) { return task->scope->cancelled_by != NULL; }

static inline Nesting *loop_nesting(Loop *loop) { return &loop->nesting; }

/* Pushes the userdata of a task that is live or unawaited. Never raises. */
void task_push(lua_State *L, const Task *task);

/* For unawaited.c: pushes the table among whose keys task_push looks for SLOT_WEAK. May raise. */
void task_push_weak_set(lua_State *L);

/* Push the table of task-local values, or nil, of the running task or else of the code outside any
 * task; and pop another into its place. */
void task_push_locals(lua_State *L, const Loop *loop);
void task_set_locals(lua_State *L, Loop *loop);

/* Spares the run from raising the failure of `task`. Needs two free stack slots. */
void task_mark_awaited(lua_State *L, Task *task);

/* Push and return text about the task at `index`: its name, and "file:line" of its spawning or
 * NULL, with nil pushed. May raise. */
const char *task_push_name(lua_State *L, int index);
const char *task_push_spawn_site(lua_State *L, int index);

#endif

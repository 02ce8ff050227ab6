/* The one way in which a task waits. A Lua function that may wait has this shape:
 *
 *   static int event_wait(lua_State *L) {
 *     Event *event = object_check(L, 1, &event_type);
 *     Task *task = wait_enter(L);
 *     if (event->is_set) return 0;
 *     wait_in_line(task, &event->waiters);
 *     return wait_suspend(L, task, &event_wait_kind, event);
 *   }
 *
 * and whoever sets the event calls wait_wake_all(&event->waiters, 0). A libuv request or a job has
 * a line too, of one waiter: if that task is cancelled, the callback finds the line empty.
 *
 * Any allocation by Lua may run a finalizer, which may use the same object. So allocate before
 * looking at the object's state, and never between the first clause and wait_suspend. The
 * function's stack is kept while it waits, which is what keeps the object alive. */
#ifndef LULL_RUNTIME_SCHEDULER_WAIT_H
#define LULL_RUNTIME_SCHEDULER_WAIT_H

#include "runtime/scheduler/task.h"

/* How many waits in a row may finish without giving the others a turn. */
#define WAIT_BUDGET 128

/* Outcomes below zero are the runtime's. A waker may give any from 0 to 127. */
enum { OUTCOME_DEADLINE = -1, OUTCOME_CANCELLED = -2 };

typedef struct WaitKind {
  const char *name; /* completes "waiting for ...": "an item from a queue" */
  WaitSource source;
  /* A task that was woken, and then cancelled before it resumed, still finishes this wait. */
  bool hands_over;
  /* Cancellation neither ends this wait nor is raised by it. */
  bool uninterruptible;
  /* Except by a deadlock that nothing else can break. For a wait that may be part of a cycle. */
  bool is_last_resort;
  /* Runs in the task, on the waiting function's stack, and returns as that function would. It may
   * raise or wait again. NULL returns nothing. */
  int (*finish)(lua_State *L, Task *task);
  /* Optional. Runs when cancellation takes the task out of its lines, before anything woke it. Like
   * a callback, it may not call Lua. */
  void (*undo)(Task *task);
  /* Optional, for reports: the task that holds what this one waits for, or NULL. */
  Task *(*holder)(const Task *task);

  /* Optional, for the report of a deadlock: what has likely been forgotten. */
  const char *help;
} WaitKind;

/* Raises the error that says why `L` cannot wait in the function `name`. */
_Noreturn void wait_refuse(lua_State *L, Loop *loop, const char *name);

/* Gives the others a turn, then raises the cancellation or calls the running function again. */
_Noreturn void wait_give_way(lua_State *L, Task *task);

static inline bool wait_is_possible(lua_State *L, const Loop *loop) {
  return loop->current != NULL && loop->current->active == L && lua_isyieldable(L);
}

/* Returns the running task, or raises if `L` cannot wait. For a function that lull registered: its
 * second upvalue is its name. */
static inline Task *wait_check_on(lua_State *L, Loop *loop) {
  if (!wait_is_possible(L, loop)) wait_refuse(L, loop, lua_tostring(L, lua_upvalueindex(2)));
  return loop->current;
}

static inline Task *wait_check(lua_State *L) { return wait_check_on(L, loop_of(L)); }

/* wait_enter, for a task that is known to be able to wait. */
static inline Task *wait_enter_checked(lua_State *L, Task *task) {
  if (task_is_cancelled(task) || --task->loop->budget < 0) wait_give_way(L, task);
  return task;
}

/* Begins every wait, even one that will not suspend: as wait_check, and gives way if the task is
 * cancelled or has spent its budget. The function may then start again from its top, so until this
 * returns it must have changed nothing, and have left its arguments as they were. */
static inline Task *wait_enter(lua_State *L) { return wait_enter_checked(L, wait_check(L)); }

/* The same, for a caller that has the loop at hand. */
static inline Task *wait_enter_on(lua_State *L, Loop *loop) {
  return wait_enter_checked(L, wait_check_on(L, loop));
}

/* Clauses. The first that wakes the task withdraws all of them. */

/* A place at the back of `line`. */
static inline void wait_in_line(Task *task, List *line) {
  list_append(line, &task->wait.clause.link);
}

/* A place in one more line. `clause` must stay valid until the task is woken. */
void wait_also_in_line(Task *task, List *line, Clause *clause);

/* A deadline on the loop's clock, with OUTCOME_DEADLINE. NEVER adds nothing. If memory runs out, it
 * withdraws the other clauses and raises. */
void wait_until(lua_State *L, Task *task, Nanoseconds deadline);

/* Suspends the task, and does not return: call it as `return wait_suspend(...)`. */
int wait_suspend(lua_State *L, Task *task, const WaitKind *kind, void *subject);

/* The same with no clause: the task goes to the back of the ready queue. */
int wait_for_turn(lua_State *L, Task *task, const WaitKind *kind, void *subject);

/* The task that has waited longest in `line`, or NULL. */
static inline Task *wait_first(const List *line) {
  return list_is_empty(line) ? NULL : CONTAINER_OF(line->next, Clause, link)->task;
}

/* Makes a waiting task ready; `finish` finds `outcome` in task->outcome. Touches no Lua state. A
 * waker that runs in Lua may also push a few values onto task->active for `finish`. */
void wait_wake(Task *task, int outcome);
void wait_wake_all(List *line, int outcome);

/* Empties `line`, and wakes those of its tasks that stand in no other. */
void wait_dismiss_all(List *line, int outcome);

/* Raises the cancellation that has reached the running task. */
_Noreturn void wait_raise_cancellation(lua_State *L, Task *task);

/* For task.c. */
void wait_init(Task *task);

/* For scope.c: ends the wait of a task that cancellation has reached, if it is waiting. */
void wait_interrupt(Task *task);

#endif

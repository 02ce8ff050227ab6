/* The one way in which a task waits. A Lua function that may wait has this shape:
 *
 *   static int event_wait(lua_State *L) {
 *     Event *event = object_check(L, 1, &event_type);
 *     Task *task = wait_enter(L);
 *     if (event->is_set) return 0;
 *     return wait_on(L, task, &event->waiters, &event_wait_kind, event);
 *   }
 *
 * and whoever sets the event calls wait_wake_all(&event->waiters, 0).
 *
 * A wait queue is a List of clauses. Most waits have one clause, but a task may stand in several
 * queues at once, and have a deadline too. The first of these to fire wakes the task, and the
 * others are withdrawn and undone.
 *
 * Any allocation by Lua may run a finalizer, which may use the same object. So allocate before
 * looking at the object's state, and never between the first clause and the suspension. The
 * function's stack is kept while it waits, which is what keeps the object alive. */
#ifndef LULL_RUNTIME_SCHEDULER_WAIT_H
#define LULL_RUNTIME_SCHEDULER_WAIT_H

#include "runtime/scheduler/wait_errors.h"
#include "runtime/scheduler/wait_kind.h"

/* How many waits in a row may finish without giving the others a turn. */
#define WAIT_BUDGET 128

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

/* Spends one wait of the running task's budget, and returns whether that has run out. */
static inline bool wait_exhausts_budget(Loop *loop) { return --loop->budget < 0; }

/* wait_enter, for a task that is known to be able to wait. */
static inline Task *wait_enter_checked(lua_State *L, Task *task) {
  if (task_is_cancelled(task) || wait_exhausts_budget(task->loop)) wait_give_way(L, task);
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

/* Suspending. None of these returns: call them as `return wait_on(...)`. */

/* Waits at the back of `queue`, for a subject that is the function's first argument if it is a Lua
 * value. */
int wait_on(lua_State *L, Task *task, List *queue, const WaitKind *kind, void *subject);

/* Waits only for the clauses and the deadline that were added before. */
int wait_suspend(lua_State *L, Task *task, const WaitKind *kind, void *subject);

/* Waits for nothing: the task goes to the back of the ready queue. */
int wait_for_turn(lua_State *L, Task *task, const WaitKind *kind, void *subject);

/* Before wait_on or wait_suspend. */

/* Adds a place at the back of `queue`. The caller has set the clause's kind, subject and index, and
 * keeps it valid until the task has resumed. The `finish` that runs is still that of the whole
 * wait, and may pass the work on to that of task->wait.fired. */
void wait_add(Task *task, List *queue, Clause *clause);

/* Adds a deadline on the loop's clock, which wakes with OUTCOME_DEADLINE. NEVER adds nothing. If
 * memory runs out, it withdraws the clauses and raises. */
void wait_until(lua_State *L, Task *task, Nanoseconds deadline);

/* The same for a task that is already waiting, with no deadline. If memory runs out, the deadline
 * passes at once. */
void wait_limit(Task *task, Nanoseconds deadline);

/* Puts in `queue` an observer: a clause for which no task waits. It fires once. */
void wait_observe(List *queue, Clause *clause, const WaitKind *kind, void *subject);

/* In `finish`: the subject of the clause that woke the task. */
static inline void *wait_subject(const Task *task) { return task->wait.fired->subject; }

/* Waking. None of this touches a Lua state. */

/* The clause that has waited longest in `queue`, or NULL. */
static inline Clause *wait_first(const List *queue) {
  return list_is_empty(queue) ? NULL : CONTAINER_OF(queue->next, Clause, link);
}

/* For a waker that runs in Lua: where the clause's subject is on the stack of clause->task->active.
 * Such a waker may also push a few values there, for `finish`. */
static inline int wait_index_for_waker(const Clause *clause) {
  const Task *task = clause->task;
  return clause->index + (task->exposed || task->active != task->thread); /* see resume_guard.h */
}

/* Makes the clause's task ready; `finish` finds `outcome` in task->outcome. */
void wait_wake(Clause *clause, int outcome);

/* The same for a whole queue, which may hold observers. Returns whether any task is going to look.
 */
bool wait_wake_all(List *queue, int outcome);

/* Empties `queue`, and wakes only those of its tasks that have nothing else to wait for. */
void wait_dismiss_all(List *queue, int outcome);

/* The rest is for the scheduler. */

void wait_init(Task *task);

/* Ends the wait of a task that cancellation has reached, if it is waiting and can be interrupted.
 */
void wait_interrupt(Task *task);

/* The same for a task that is waiting, whatever the kind of its wait. */
void wait_cancel(Task *task);

#endif

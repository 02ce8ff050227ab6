/* The one way to have something done off the loop.
 *
 * A cancelled task does not wait for its work, so the work's memory cannot belong to the task. An
 * operation is that memory. Its owner holds one reference and the running work another, and it is
 * freed when both have let go, in either order, even after the Lua state has closed.
 *
 * A Lua function that waits for an operation has this shape:
 *
 *   static const OperationKind lookup_kind = {
 *       .wait = OPERATION_WAIT("a name lookup"), .finish = push_addresses, .release = free_found};
 *
 *   Task *task = wait_enter(L);
 *   Lookup *lookup = operation_for_task(L, task, &lookup_kind, sizeof *lookup);
 *   ... fill it in, which may raise ...
 *   blocking_submit(task->loop, BLOCKING_LOOKUPS, &lookup->job, look_up);
 *   return operation_wait(L, task, &lookup->job.operation);
 *
 * Whatever does the work (a pool, a thread of its own, the host) calls operation_start as it takes
 * the operation, and operation_complete once for each start. Unless it says otherwise, a function
 * here is for the loop's thread. */
#ifndef LULL_RUNTIME_WORK_OPERATION_H
#define LULL_RUNTIME_WORK_OPERATION_H

#include "runtime/scheduler/wait.h"

typedef struct Operation Operation;

/* Every function is optional, and none but `finish` may raise. */
typedef struct OperationKind {
  WaitKind wait; /* OPERATION_WAIT, for a kind that is given to operation_wait */
  /* Runs in the task that the completion has woken, even if it was cancelled since. Returns as a
   * lua_CFunction does, and may raise. */
  int (*finish)(lua_State *L, Operation *operation);
  /* Asks the work to end early, without using Lua. The work must still complete, and may have just
   * done so. */
  void (*cancel)(Operation *operation);
  /* Runs on the loop's thread after each completion, cancelled or not, unless the loop has closed.
   * It may start the operation again, and use Lua on loop_scratch. */
  void (*completed)(Operation *operation);
  /* Frees what the struct points to. Runs last, once, on any thread. */
  void (*release)(Operation *operation);
} OperationKind;

#define OPERATION_WAIT(what)                                                                       \
  { OPERATION_WAIT_FIELDS(what) }
#define OPERATION_WAIT_FIELDS(what)                                                                \
  .name = (what), .source = SOURCE_WORK, .hands_over = true, .finish = operation_finish_wait,      \
  .undo = operation_undo_wait

/* The first member of the work's own struct. */
struct Operation {
  const OperationKind *kind;
  atomic_bool is_cancelled; /* long work looks at it now and then */
  bool is_running;          /* from its start until the loop hears of its completion */
  List waiters;             /* woken at that moment */

  atomic_int references;
  Inbox *inbox;
  Message completion;
  Clause task_end; /* these two, while a task owns it */
  Link owned;
};

/* Returns a zeroed struct of `size` bytes, for the caller to release; or NULL if memory ran out. */
void *operation_new(Loop *loop, const OperationKind *kind, size_t size);

/* The same, owned by the running task, so that no error can leak it. It is released when its wait
 * ends; after an error, at the task's next operation or its end. Raises if memory ran out. */
void *operation_for_task(lua_State *L, Task *task, const OperationKind *kind, size_t size);

/* Suspends the task that owns a running operation: `return operation_wait(...)`. Cancelling the
 * task cancels the operation. */
int operation_wait(lua_State *L, Task *task, Operation *operation);

/* Does nothing unless the operation is running and has not been cancelled before. */
void operation_cancel(Operation *operation);

/* From any thread. Work that is running goes on after a release. */
void operation_retain(Operation *operation);
void operation_release(Operation *operation);

/* For whatever does the work. */

void operation_start(Operation *operation);

/* From any thread. The operation may be gone when this returns. */
void operation_complete(Operation *operation);

/* In place of operation_complete, for work that has not begun: undoes the start, and wakes nobody.
 */
void operation_take_back(Operation *operation);

/* For OPERATION_WAIT. */
int operation_finish_wait(lua_State *L, Task *task);
void operation_undo_wait(Clause *clause);

#endif

#ifdef LULL_HAVE_SQLITE
#include "bindings/io/sqlite/transaction_gate.h"

#include "bindings/core/join_set.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/wait.h"

static bool is_newer(const Task *task, const Transaction *transaction) {
  return (int32_t)(task->number - transaction->last_task) > 0;
}

/* The next scope outwards, for deciding whether a task takes part in a transaction.
 *
 * That is normally the scope's parent. A job of `as_completed` is the exception: its parent is the
 * run, but it works for the task that owns its join set, so it counts as being inside that task's
 * innermost scope. This holds only for jobs spawned after the transaction began. An older job was
 * not started as part of it, although its owner is inside it now. */
static const Scope *scope_around(const Scope *scope, const Transaction *transaction) {
  bool may_be_job = scope->kind == SCOPE_TASK && scope->parent->kind == SCOPE_RUN &&
                    is_newer(scope->task, transaction);
  const Task *owner = may_be_job ? join_set_owner(scope->task) : NULL;
  return owner != NULL ? owner->scope : scope->parent;
}

static bool is_under(const Transaction *transaction, const Scope *scope) {
  while (scope != transaction->scope && scope->kind != SCOPE_RUN)
    scope = scope_around(scope, transaction);
  return scope == transaction->scope;
}

/* Only tasks that were spawned since the transaction began can be such members, and those are at
 * the end of the run's children. An older task comes after them only if the run took it over from
 * an abandoned group, which cancelled it. */
void gate_cancel_members(const Transaction *transaction) {
  Task *owner = transaction->owner;
  if (!transaction->is_shared || owner != loop_current(owner->loop)) return;
  List *tasks = &group_enclosing_run(owner->scope)->children;
  for (Link *link = tasks->previous; link != tasks; link = link->previous) {
    Task *task = CONTAINER_OF(link, Task, sibling);
    if (!is_newer(task, transaction) && task->own_scope.cancelled_by == NULL) return;
    if (is_under(transaction, &task->own_scope)) task_cancel(task);
  }
}

Transaction *gate_obstacle(const TransactionGate *gate, const Task *task) {
  Transaction *obstacle = NULL;
  for (Transaction *open = gate->innermost; open != NULL && !is_under(open, task->scope);
       open = open->outer)
    obstacle = open;
  return obstacle;
}

bool gate_submit(TransactionGate *gate, Request *request, const Task *task) {
  Transaction *obstacle = gate_obstacle(gate, task);
  if (obstacle != NULL) {
    list_append(&obstacle->held, &request->link);
    return false;
  }
  for (Transaction *open = gate->innermost; open != NULL; open = open->outer)
    open->is_shared |= task != open->owner;
  Transaction *opened = request->opens;
  if (opened != NULL) {
    opened->outer = gate->innermost;
    request->level = opened->level = opened->outer == NULL ? 1 : opened->outer->level + 1;
    list_init(&opened->held);
    gate->innermost = opened;
  }
  connection_send(request);
  return true;
}

static Request *take_held(Transaction *transaction) {
  if (list_is_empty(&transaction->held)) return NULL;
  Request *request = CONTAINER_OF(transaction->held.next, Request, link);
  list_remove(&request->link);
  return request;
}

static Transaction *pop(TransactionGate *gate) {
  Transaction *ended = gate->innermost;
  gate->innermost = ended->outer;
  ended->level = 0;
  return ended;
}

/* Moves all that `from` holds back to the end of what `to` does, by joining their rings. */
static void pass_held(Transaction *from, Transaction *to) {
  Link *last = to->held.previous;
  last->next = &from->held;
  to->held.previous = from->held.previous;
  from->held.previous->next = &to->held;
  from->held.previous = last;
  list_remove(&from->held);
}

/* A transaction that has just opened has no member but its owner, so it holds back all the rest:
 * they move over in one piece, and a long queue of transactions costs no more than its length. */
static void admit_held(TransactionGate *gate, Transaction *ended) {
  for (Request *request; (request = take_held(ended)) != NULL;) {
    Clause *waiter = wait_first(&request->operation.waiters);
    if (waiter == NULL || !gate_submit(gate, request, waiter->task)) continue;
    wait_wake(waiter, 0);
    if (request->opens != NULL) pass_held(ended, request->opens);
  }
}

void gate_end(TransactionGate *gate, Transaction *transaction) {
  if (transaction->level == 0) return;
  while (gate->innermost != transaction) pass_held(pop(gate), transaction);
  admit_held(gate, pop(gate));
}

void gate_close(TransactionGate *gate) {
  while (gate->innermost != NULL) {
    Transaction *ended = pop(gate);
    for (Request *request; (request = take_held(ended)) != NULL;)
      wait_wake_all(&request->operation.waiters, 0);
  }
}
#endif

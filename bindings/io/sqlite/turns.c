#ifdef LULL_HAVE_SQLITE
#include "bindings/io/sqlite/turns.h"

#include "runtime/wait.h"

static bool is_member(const Transaction *transaction, const Task *task) {
  for (const Scope *scope = task->scope; scope->kind != SCOPE_RUN; scope = scope->parent)
    if (scope == transaction->scope) return true;
  return false;
}

Transaction *turns_obstacle(const Turns *turns, const Task *task) {
  Transaction *obstacle = NULL;
  for (Transaction *open = turns->innermost; open != NULL && !is_member(open, task);
       open = open->outer)
    obstacle = open;
  return obstacle;
}

bool turns_submit(Turns *turns, Request *request, const Task *task) {
  Transaction *obstacle = turns_obstacle(turns, task);
  if (obstacle != NULL) {
    list_append(&obstacle->held, &request->link);
    return false;
  }
  Transaction *opened = request->opens;
  if (opened != NULL) {
    opened->outer = turns->innermost;
    request->level = opened->level = opened->outer == NULL ? 1 : opened->outer->level + 1;
    list_init(&opened->held);
    turns->innermost = opened;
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

static Transaction *pop(Turns *turns) {
  Transaction *ended = turns->innermost;
  turns->innermost = ended->outer;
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
 * they move over in one piece, and a long line of transactions costs no more than its length. */
static void admit_held(Turns *turns, Transaction *ended) {
  for (Request *request; (request = take_held(ended)) != NULL;) {
    Task *task = wait_first(&request->waiter);
    if (task == NULL || !turns_submit(turns, request, task)) continue;
    wait_wake(task, 0);
    if (request->opens != NULL) pass_held(ended, request->opens);
  }
}

void turns_end(Turns *turns, Transaction *transaction) {
  if (transaction->level == 0) return;
  while (turns->innermost != transaction) pass_held(pop(turns), transaction);
  admit_held(turns, pop(turns));
}

void turns_close(Turns *turns) {
  while (turns->innermost != NULL) {
    Transaction *ended = pop(turns);
    for (Request *request; (request = take_held(ended)) != NULL;)
      wait_wake_all(&request->waiter, 0);
  }
}
#endif

#include "runtime/scheduler/deadlock.h"

#include "runtime/base/report.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/wait.h"

/* The run that the only task of `run` is waiting for, if that is all there is in `run`. */
static Group *only_inner_run(Group *run) {
  if (list_is_empty(&run->children) || run->children.next != run->children.previous) return NULL;
  Scope *innermost = CONTAINER_OF(run->children.next, Task, sibling)->scope;
  if (innermost->kind != SCOPE_RUN) return NULL;
  for (Scope *scope = innermost->parent; scope->kind != SCOPE_TASK; scope = scope->parent)
    if (scope_is_group(scope) && !list_is_empty(&group_of_scope(scope)->children)) return NULL;
  return group_of_scope(innermost);
}

bool deadlock_awaits_timer(Loop *loop) {
  Scope *top = &loop->root->block.scope;
  for (Scope *scope = top; scope != NULL; scope = scope_walk(scope, top, true)) {
    if (scope->task == NULL || scope->task->background) continue;
    bool is_task = scope->kind == SCOPE_TASK;
    if (!is_task && scope->kind != SCOPE_TIMEOUT) continue;
    if (timer_is_running(is_task ? &scope->task->wait.timer : &block_around(scope)->timer))
      return true;
  }
  return false;
}

Scope *deadlock_scope(Loop *loop) {
  if (loop->foreground != NULL) return loop->foreground;
  Group *run = loop->root;
  for (Group *inner; (inner = only_inner_run(run)) != NULL;) run = inner;
  return &run->block.scope;
}

/* Some waits ignore cancellation, since they only wait for tasks that are being cancelled too. If
 * such waits form a cycle, one of them has to be ended all the same. The last one in the walk of
 * the tree is chosen, because no other such wait lies below it. */
static void cancel_last_resort(Scope *stuck) {
  Task *last = NULL;
  for (Scope *scope = stuck; scope != NULL; scope = scope_walk(scope, stuck, true)) {
    Task *task = scope->inner == NULL ? scope->task : NULL;
    if (task != NULL && task->wait.own.kind->is_last_resort) last = task;
  }
  if (last != NULL) wait_cancel(last);
}

void deadlock_break(Loop *loop) {
  Scope *stuck = deadlock_scope(loop);
  if (stuck != loop->foreground) group_of_scope(stuck)->deadlocked = true;
  instruments_announce(loop, EVENT_DEADLOCK, NULL);
  scope_cancel_through_shields(stuck);
  if (loop->first_ready == NULL) cancel_last_resort(stuck);
  if (loop->first_ready != NULL) return;
  report("no task can be cancelled out of this deadlock; exiting");
  loop_exit(loop, 1);
}

#include "runtime/scheduler/cancel.h"

#include "runtime/scheduler/wait.h"

static void spread(Scope *top, Scope *cause, bool through_shields) {
  for (Scope *scope = top; scope != NULL;) {
    bool reached = through_shields || scope->kind != SCOPE_SHIELD;
    if (reached) scope->cancelled_by = cause;
    if (reached && scope->inner == NULL && scope->task != NULL) wait_interrupt(scope->task);
    scope = scope_walk(scope, top, reached);
  }
}

void scope_cancel(Scope *scope) {
  scope->cancelled = true;
  if (scope->cancelled_by == NULL) spread(scope, scope, false);
}

void scope_cancel_through_shields(Scope *scope) {
  scope->cancelled = true;
  spread(scope, scope->cancelled_by != NULL ? scope->cancelled_by : scope, true);
}

void task_cancel(Task *task) {
  if (!task_has_ended(task)) scope_cancel(&task->own_scope);
}

static void on_deadline(Timer *timer) { scope_cancel(&CONTAINER_OF(timer, Block, timer)->scope); }

bool block_set_deadline(Block *block, Nanoseconds deadline) {
  block->timer.expire = on_deadline;
  return deadline == NEVER ||
         timers_start(&block->scope.task->loop->timers, &block->timer, deadline);
}

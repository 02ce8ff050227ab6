/* Cancelling a scope. None of this touches a Lua state, so callbacks may use it. */
#ifndef LULL_RUNTIME_SCHEDULER_CANCEL_H
#define LULL_RUNTIME_SCHEDULER_CANCEL_H

#include "runtime/scheduler/scope.h"

/* Marks the scope and wakes what waits under it, as far as the shields. */
void scope_cancel(Scope *scope);

/* The same, through the shields that are open now. */
void scope_cancel_through_shields(Scope *scope);

/* Harmless on a task that has ended. */
void task_cancel(Task *task);

/* Cancels the block at `deadline`. False if memory ran out. */
bool block_set_deadline(Block *block, Nanoseconds deadline);

#endif

/* A run keeps the tasks that have failed, to raise at its end the first that nobody has awaited. A
 * run may last for weeks, so after the first few it holds a task whose failure was printed only
 * weakly. Of those that the program then drops, it keeps the first and counts the others. */
#ifndef LULL_RUNTIME_SCHEDULER_UNAWAITED_H
#define LULL_RUNTIME_SCHEDULER_UNAWAITED_H

#include "runtime/scheduler/task.h"

/* Lets go of an ended task in its run's `unawaited`, if its failure has been printed and there is
 * memory to do so. The caller keeps the task alive meanwhile. Never raises. */
void unawaited_weaken(Task *task);

/* Empties the list of a closed run, and prints what has not been printed. If `wants_first`, the
 * first failure is pushed instead, and it returns whether there was one. */
bool unawaited_settle(lua_State *L, Group *run, bool wants_first);

#endif

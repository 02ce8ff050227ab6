/* The errors that a wait raises. */
#ifndef LULL_RUNTIME_SCHEDULER_WAIT_ERRORS_H
#define LULL_RUNTIME_SCHEDULER_WAIT_ERRORS_H

#include "runtime/scheduler/task.h"

/* Raises the error that says why `L` cannot wait in the function `name`. */
_Noreturn void wait_refuse(lua_State *L, Loop *loop, const char *name);

/* Raises the cancellation that has reached the running task. */
_Noreturn void wait_raise_cancellation(lua_State *L, Task *task);

/* The same for a task that has just been resumed. The subject of its wait is then still alive, so
 * a timeout can name it. */
_Noreturn void wait_raise_on_resume(lua_State *L, Task *task);

#endif

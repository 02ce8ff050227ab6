/* The profiler. A timer on the processor time of the loop's thread has the Lua hook set, and the
 * hook records the stack. The result is a file of folded stacks: a line for each stack, such as
 * "task;outer;inner 12", where the number is milliseconds. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_PROFILE_H
#define LULL_RUNTIME_DIAGNOSTICS_PROFILE_H

#include "runtime/scheduler/loop.h"

/* Opens the file, or raises. It is written when the run ends or the process exits. */
void profile_attach(lua_State *L, Loop *loop, const char *path);

#endif

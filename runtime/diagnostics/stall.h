/* The blocking report, which names a step that holds the loop while something else is waiting.
 *
 * A switch only counts steps, and the watchdog does the rest (stall_watch.c). When it finds one
 * step still running after `slow`, it has the Lua hook set. The hook takes a sample of the stack,
 * which is reported at the step's end, or after a second. No hook runs inside a C call, so while
 * one is stuck the report has only the task's name, unless the call has published its line. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_H

#include "runtime/diagnostics/stall_sample.h"
#include "runtime/diagnostics/watchdog.h"

void stall_attach(lua_State *L, Loop *loop, Watchdog *watchdog, Nanoseconds slow);

/* The rest does nothing where the report is off, or no loop is running. */

/* Around a call that is known to block, which `L` is making, so that its line can be reported while
 * it is stuck. An error may skip the second. */
void stall_call_begin(lua_State *L, Loop *loop, const BlockingCall *call);
void stall_call_end(Loop *loop);

/* The running task is about to hold the thread for `duration` on the loop's clock; and has,
 * but for what an interruption left unslept. */
void stall_before_sleep(lua_State *L, Loop *loop, Nanoseconds duration);
void stall_after_sleep(lua_State *L, Loop *loop, Nanoseconds duration, Nanoseconds unslept);

/* The stalls of the present run. */
uint64_t stall_count(const Loop *loop);

#endif

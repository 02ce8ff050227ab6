/* The stall report, which names the code that holds the loop while something else is waiting.
 *
 * A switch only counts steps, and the watchdog does the rest. While one step goes on, it has the
 * Lua hook set now and then, and the hook takes a sample of the stack. When the step ends, the
 * place whose samples stand for the most time is reported. After a second it is announced without
 * waiting for the end. A turn of many short steps, and the callbacks between steps, are watched in
 * the same way.
 *
 *   stall_state    what both threads know, and the rules for what is a stall
 *   stall_watch    the watchdog's side: looks at the loop, asks for samples, announces
 *   stall_sampler  the loop's side: takes the samples
 *   stall.c        the loop's side: reports what has ended
 *   stall_sample   what one sample says
 *   stall_tally    which of several samples took longest
 *   stall_waiters  who is kept waiting
 *   stall_log      the text, and the count of repeats */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_H

#include "runtime/diagnostics/stall_sample.h"
#include "runtime/diagnostics/watchdog.h"

void stall_attach(lua_State *L, Loop *loop, Watchdog *watchdog, Nanoseconds slow);

/* The rest does nothing where the report is off, or no loop is running. */

/* Around a call that is known to block, which `L` is making. No hook runs inside a C call, so only
 * this lets its line be announced while it is stuck. An error may skip the second. */
void stall_call_begin(lua_State *L, Loop *loop, const BlockingCall *call);
void stall_call_end(lua_State *L, Loop *loop);

/* The running task is about to hold the thread for `duration` on the loop's clock; and has,
 * but for what an interruption left unslept. */
void stall_before_sleep(lua_State *L, Loop *loop, Nanoseconds duration);
void stall_after_sleep(lua_State *L, Loop *loop, Nanoseconds duration, Nanoseconds unslept);

/* The stalls of the present run. */
uint64_t stall_count(const Loop *loop);

#endif

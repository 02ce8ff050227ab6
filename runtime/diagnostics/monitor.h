/* What watches a running loop: signals, the blocking report and lag. None of these but
 * monitor_start may raise. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_MONITOR_H
#define LULL_RUNTIME_DIAGNOSTICS_MONITOR_H

#include "runtime/diagnostics/lag.h"
#include "runtime/scheduler/loop.h"

/* Around each run. If monitor_start raises, it has changed nothing. */
void monitor_start(lua_State *L, Loop *loop);
void monitor_stop(Loop *loop);

/* Around each sleep of the loop's thread in libuv. */
void monitor_sleep_begin(Loop *loop);
void monitor_sleep_end(Loop *loop);

/* Before each batch, with loop->turn_time fresh and the due timers not yet expired. */
void monitor_turn(Loop *loop);

/* Runs when loop->attention was found set, and after it was cleared. That is looked at after each
 * step, with `task` as the step left it and no longer current; and between batches, with NULL. */
void monitor_attend(Loop *loop, Task *task);

/* `lull.blocking_sleep`, called on `L`, whether or not a task is running. */
void monitor_blocking_sleep(lua_State *L, Loop *loop, Nanoseconds duration);

/* A call that is known to hold the thread, and what to use instead. */
typedef struct BlockingCall {
  const char *name, *advice;
} BlockingCall;

/* Around such a call, which `L` is making, so that its line can be reported while it is stuck. An
 * error may skip the second. `loop` may be NULL, and need not be running. */
void monitor_call_begin(lua_State *L, Loop *loop, const BlockingCall *call);
void monitor_call_end(Loop *loop);

/* Of the present run; zero outside one. */
LagSummary monitor_lag(const Loop *loop);
uint64_t monitor_count_stalls(const Loop *loop);

/* Sets loop->foreground, which must stay valid until it is replaced. While there is one, SIGINT
 * cancels it alone and interrupts its Lua code at once. If another task still holds the loop 1 s
 * later, that one is cancelled too. Only a further SIGINT for the same foreground, 1 s or more
 * after the first, ends the process. */
void monitor_set_foreground(Loop *loop, Scope *scope);

/* A second signal ends the process through loop_exit. If the loop's thread is stuck where it cannot
 * do that, another thread runs this one hook and exits. NULL is none; it lasts for the run. */
void monitor_set_last_resort(Loop *loop, ExitHook *hook);

#endif

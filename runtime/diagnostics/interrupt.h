/* What SIGINT, SIGTERM and SIGUSR1 do to a running loop. The handler only takes note. The loop's
 * thread acts on the note between steps, or from the Lua hook if the watchdog finds it held. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_INTERRUPT_H
#define LULL_RUNTIME_DIAGNOSTICS_INTERRUPT_H

#include "runtime/diagnostics/watchdog.h"
#include "runtime/scheduler/loop.h"

void interrupt_attach(lua_State *L, Loop *loop, Watchdog *watchdog);

/* Whether the running task will be interrupted once it is back in Lua code. */
bool interrupt_is_due(Loop *loop);

/* Sets the foreground of a running loop, which must stay valid until it is replaced. While there is
 * one, SIGINT cancels it alone and interrupts its Lua code at once. If another task still holds the
 * loop 1 s later, that one is cancelled too. Only a further SIGINT for the same foreground, 1 s or
 * more after the first, ends the process. */
void interrupt_set_foreground(Loop *loop, Scope *scope);

/* A second signal ends the process through loop_exit. If the loop's thread is stuck where it cannot
 * do that, another thread runs this one hook and exits. NULL is none; it lasts for the run. */
void interrupt_set_last_resort(Loop *loop, ExitHook *hook);

#endif

/* What SIGINT, SIGTERM, SIGHUP, SIGPIPE and SIGUSR1 do to a running loop. The handler only takes
 * note. The loop's thread acts on the note between steps, or from the Lua hook if the watchdog
 * finds it held. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_INTERRUPT_H
#define LULL_RUNTIME_DIAGNOSTICS_INTERRUPT_H

#include "runtime/diagnostics/watchdog.h"
#include "runtime/scheduler/loop.h"

void interrupt_attach(lua_State *L, Loop *loop, Watchdog *watchdog);

/* Attach it first, so that it stops last. After a signal it waits there until the loops of other
 * threads have stopped too, so that the exit does not cut their traces short. */
void interrupt_attach_exit_wait(lua_State *L, Loop *loop);

/* Whether the running task will be interrupted once it is back in Lua code. */
bool interrupt_is_due(Loop *loop);

/* Sets the foreground of a running loop, which must stay valid until it is replaced. While there is
 * one, SIGINT cancels it alone and interrupts its Lua code at once. If another task still holds the
 * loop 1 s later, that one is cancelled too. Only a further SIGINT for the same foreground, 1 s or
 * more after the first, ends the process. */
void interrupt_set_foreground(Loop *loop, Scope *scope);

/* A line that was typed in another process, whose Ctrl-C comes over a socket and not as a signal.
 */
typedef struct RemoteLine {
  struct Interrupt *interrupt; /* NULL while it is not watched */
  Scope *scope;
  int descriptor;
  atomic_bool is_stopped;
  /* If set, it is called whenever the stopped line is about to be cancelled, and may cancel more:
   * any cancelled task under the scope is then interrupted. */
  void (*before_cancel)(struct RemoteLine *line);
  Check check;
  Link link;
} RemoteLine;

/* Until the line is forgotten, input on `descriptor`, or its end, stops it, even while it holds the
 * loop. The line, its scope and the descriptor must stay valid for that long. */
void interrupt_watch_line(Loop *loop, RemoteLine *line, Scope *scope, int descriptor);

/* Cancels the line's scope, and interrupts its Lua code if that does not wait. Both of these are
 * harmless on a line that is zeroed or forgotten. */
void interrupt_stop_line(RemoteLine *line);
void interrupt_forget_line(RemoteLine *line);

/* A second signal ends the process through loop_exit. If the loop's thread is stuck where it cannot
 * do that, another thread runs this one hook and exits. NULL is none; it lasts for the run. */
void interrupt_set_last_resort(Loop *loop, ExitHook *hook);

#endif

/* What SIGINT, SIGTERM and SIGUSR1 do to a running loop. The handler only takes note. The loop's
 * thread acts on the note between steps, or from a probe if the watchdog finds it held. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_INTERRUPT_H
#define LULL_RUNTIME_DIAGNOSTICS_INTERRUPT_H

#include "runtime/platform/signals.h"
#include "runtime/scheduler/loop.h"

/* Times are real, and 0 stands for "not yet". */
typedef struct Interrupt {
  SignalListener listener;

  /* The handler's notes. */
  atomic_int exit_signal, second_signal;
  _Atomic Nanoseconds exit_time;
  _Atomic Nanoseconds line_time; /* of the first SIGINT for the present foreground */
  atomic_bool wants_dump, dump_needs_nudge;

  /* From the loop's thread. */
  atomic_bool has_foreground, is_exiting;
  _Atomic(ExitHook *) last_resort;
  uint64_t raised_step; /* the latest that was interrupted */

  /* From the watchdog. */
  _Atomic uint64_t wanted_step; /* is to be interrupted */
  _Atomic Nanoseconds step_since;
  uint64_t step;
  Nanoseconds nudge_time, second_time;
} Interrupt;

/* Returns 0 or an errno value. The watchdog must be open from here to interrupt_stop. */
int interrupt_start(Monitor *monitor);
void interrupt_stop(Monitor *monitor);

/* As monitor_attend. */
void interrupt_attend(Monitor *monitor, Task *task);

/* From the probe. Raises the running task's cancellation if it is to be interrupted. */
void interrupt_look(lua_State *L, Monitor *monitor, const lua_Debug *event);

/* Whether the running task will be interrupted once it is back in Lua code. */
bool interrupt_is_due(Monitor *monitor);

/* For the watchdog: returns how soon it is to be called again. */
Nanoseconds interrupt_watch(Monitor *monitor, Nanoseconds now);

#endif

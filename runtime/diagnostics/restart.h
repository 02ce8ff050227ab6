/* Any signal ends a sleep, poll or select with EINTR, which a C library may hand on to Lua. A look
 * at a stall must not change what a call returns, so the nudge's handler finishes the system call
 * that it interrupted. This works on Linux on x86-64, and does nothing elsewhere. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_RESTART_H
#define LULL_RUNTIME_DIAGNOSTICS_RESTART_H

#include <stdbool.h>

typedef struct Restart {
  long thread; /* as the kernel numbers it */
  bool is_in_call;
  unsigned long number, arguments[6], stack, address;
} Restart;

/* On the thread that is to be nudged. */
void restart_init(Restart *restart);

/* On the other, just before it nudges: notes the system call in which the thread sleeps, if any. */
void restart_prepare(Restart *restart);

/* In the handler, with its context. Returns when the noted call has, if it was cut short. */
void restart_finish_call(const Restart *restart, void *context);

#endif

/* The thread that looks at a loop from outside, for when the loop's own thread is held. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_WATCHDOG_H
#define LULL_RUNTIME_DIAGNOSTICS_WATCHDOG_H

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/scheduler/clock.h"

typedef struct Watchdog {
  /* Runs on the thread at first, when woken, and after the time that it last returned, which may
   * be NEVER. */
  Nanoseconds (*watch)(struct Watchdog *watchdog);
  pthread_t thread;
  int bell[2]; /* a pipe */
  atomic_bool is_stopping;
} Watchdog;

/* Set `watch` first. Returns 0 or a libuv error. */
int watchdog_start(Watchdog *watchdog);
void watchdog_stop(Watchdog *watchdog);

/* After it has stopped, and once nothing will wake it. */
void watchdog_close(const Watchdog *watchdog);

/* From any thread, and safe in a signal handler. */
void watchdog_wake(Watchdog *watchdog);

#endif

/* The process's table of signals, shared by every loop on every thread. A signal is handled for as
 * long as somebody listens for it, and then has its former action again. */
#ifndef LULL_RUNTIME_PLATFORM_SIGNALS_H
#define LULL_RUNTIME_PLATFORM_SIGNALS_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct SignalListener {
  /* Runs in a signal handler, on any thread. */
  void (*receive)(struct SignalListener *listener, const siginfo_t *signal);
  sigset_t wanted;
  /* It stands in for the default action: it takes no signal that is ignored or handled, and gets
   * none that another kind of listener wants. */
  bool is_default;
  /* Its owner is cleaning up before the process exits: see signals_await_cleanup. */
  atomic_bool is_cleaning_up;
  bool is_listening;
  pthread_t thread; /* the one that called signals_listen */
  _Atomic(struct SignalListener *) next;
} SignalListener;

/* Set `receive`, `wanted` and `is_default` first. Takes out of `wanted` what a default listener
 * cannot have. Returns 0, or an errno value and has then changed nothing. */
int signals_listen(SignalListener *listener);

/* Once this returns, `receive` is not running and does not run again. Harmless on a listener that
 * is zeroed, or was forgotten. */
void signals_forget(SignalListener *listener);

/* Whether the signal would be ignored if nobody listened for it. */
bool signals_is_ignored(int number);

/* Has this thread count as cleaning up even after its listener is forgotten. */
void signals_extend_cleanup(void);

/* After that: ends this thread's cleanup, and waits until no other thread is cleaning up. */
void signals_await_cleanup(void);

#endif

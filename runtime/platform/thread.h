/* Only a Lua state's own thread may set its hook. A nudge is how another thread has it do so: a
 * signal (SIGURG), whose handler runs the function that the receiving thread chose. */
#ifndef LULL_RUNTIME_PLATFORM_THREAD_H
#define LULL_RUNTIME_PLATFORM_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* `receive` runs in a signal handler. */
typedef struct Nudge {
  void (*receive)(struct Nudge *nudge);
  void *context; /* while `receive` runs: the ucontext_t of what the signal interrupted */
} Nudge;

/* Chooses what nudges do on the calling thread, and returns the former choice. NULL is nothing. */
Nudge *nudge_accept(Nudge *nudge);

/* System calls restart after it where they can; a sleep is cut short. */
bool nudge_send(pthread_t thread);

/* Starts a thread on which every signal but the nudge is blocked. Returns 0 or an errno value. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

#endif

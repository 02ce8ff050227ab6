/* Starting threads, and having another thread run a function.
 *
 * A thread is interrupted with a signal (SIGURG), whose handler runs the function. A signal ends a
 * blocking system call early, so there is also a way to interrupt that never meets one. */
#ifndef LULL_RUNTIME_PLATFORM_THREAD_H
#define LULL_RUNTIME_PLATFORM_THREAD_H

#include <time.h>

#include "runtime/base/nanoseconds.h"
#include "runtime/platform/signals.h"

/* Starts a thread on which every signal but the interrupt is blocked. Returns 0 or an errno value.
 */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* A thread that can be interrupted. */
typedef struct InterruptTarget {
  /* Runs in a signal handler on that thread, for every interrupt that the thread gets: also one
   * that was meant for another target. */
  void (*receive)(struct InterruptTarget *target);
  SignalListener listener;
  pid_t kernel_id;
  clockid_t cpu_clock;
  timer_t cpu_timer;
  bool has_cpu_timer;
} InterruptTarget;

/* Makes the calling thread the target. Set `receive` first. Returns 0 or an errno value. */
int thread_accept_interrupts(InterruptTarget *target);

/* Once this returns, `receive` is not running and does not run again. Harmless on a zeroed target.
 */
void thread_refuse_interrupts(InterruptTarget *target);

/* Interrupts at once. System calls restart afterwards where they can; a sleep is cut short. */
void thread_interrupt(pthread_t thread);

/* Interrupts once the thread has run for another tick of the kernel's clock, and is outside the
 * kernel: so never while it is in a system call. One thread at a time may ask. */
void thread_interrupt_when_running(InterruptTarget *target);

/* The same, again after each `period` that the thread has run. Use a target for only one of the
 * two. Returns 0 or an errno value. */
int thread_interrupt_periodically(InterruptTarget *target, Nanoseconds period);

/* The processor time that the calling thread has used, or the target. Each is a system call, and is
 * safe in a signal handler. */
Nanoseconds thread_own_cpu_time(void);
Nanoseconds thread_cpu_time(const InterruptTarget *target);

/* Whether the thread is blocked in the kernel at the moment when this returns. In doubt, false. */
bool thread_is_asleep(const InterruptTarget *target);

#endif

#include "runtime/platform/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

/* Initial-exec storage is reached without a call that might allocate, as a handler needs. */
static _Thread_local _Atomic(Nudge *) chosen __attribute__((tls_model("initial-exec")));

static void on_signal(int number, siginfo_t *details, void *context) {
  (void)number, (void)details;
  int saved_errno = errno;
  Nudge *nudge = chosen;
  if (nudge != NULL) {
    nudge->context = context;
    nudge->receive(nudge);
  }
  errno = saved_errno;
}

/* The handler stays for good: a nudge may still be on its way when its sender has stopped. */
static void install_handler(void) {
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_RESTART | SA_SIGINFO};
  sigemptyset(&action.sa_mask);
  (void)sigaction(SIGURG, &action, NULL); /* fails only for a signal that cannot be caught */
}

Nudge *nudge_accept(Nudge *nudge) { return atomic_exchange(&chosen, nudge); }

bool nudge_send(pthread_t thread) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  return pthread_once(&once, install_handler) == 0 && pthread_kill(thread, SIGURG) == 0;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t blocked, former;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGURG);
  int error = pthread_sigmask(SIG_SETMASK, &blocked, &former);
  if (error != 0) return error;
  error = pthread_create(thread, NULL, run, argument);
  (void)pthread_sigmask(SIG_SETMASK, &former, NULL); /* cannot fail where the first call did not */
  return error;
}

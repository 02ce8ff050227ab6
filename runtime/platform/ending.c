#include "runtime/platform/ending.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIGNAL_STATUS = 128 };

static atomic_bool is_noted[NSIG];
static int exit_status;

void ending_note_signal(const siginfo_t *signal) {
  int number = signal->si_signo;
  if (number == SIGHUP || number == SIGPIPE || (number == SIGINT && signal->si_code == SI_KERNEL))
    is_noted[number] = true;
}

static bool stands_for_signal(int status) {
  return status > SIGNAL_STATUS && status < SIGNAL_STATUS + NSIG &&
         is_noted[status - SIGNAL_STATUS];
}

/* The first process of a container cannot die of its own signal, and goes on to exit. */
void ending_exit(int status) {
  if (stands_for_signal(status)) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, status - SIGNAL_STATUS);
    (void)signal(status - SIGNAL_STATUS, SIG_DFL);
    (void)pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    (void)raise(status - SIGNAL_STATUS);
  }
  _exit(status);
}

static void keep_status(int status, void *unused) {
  (void)unused;
  exit_status = status;
}

/* `exit` runs this after its handlers, but before it flushes the files. */
__attribute__((destructor)) static void end_by_signal(void) {
  if (!stands_for_signal(exit_status)) return;
  (void)fcloseall();
  ending_exit(exit_status);
}

void ending_prepare(void) {
  if (is_noted[SIGHUP]) (void)signal(SIGHUP, SIG_IGN);
  if (is_noted[SIGPIPE]) (void)signal(SIGPIPE, SIG_IGN);
  (void)on_exit(keep_status, NULL); /* failing that, the exit is a plain one */
}

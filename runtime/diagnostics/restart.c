#include "runtime/diagnostics/restart.h"

#if defined(__linux__) && defined(__x86_64__)

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

void restart_init(Restart *restart) { *restart = (Restart){.thread = syscall(SYS_gettid)}; }

static bool read_number(char **text, unsigned long *number) {
  const char *start = *text;
  *number = strtoul(start, text, 0);
  return *text != start;
}

/* The file holds the call's number, its arguments, the stack pointer and the program counter; or
 * less, if the thread is not in a call. */
void restart_prepare(Restart *restart) {
  char path[64], text[256] = "", *next = text;
  (void)snprintf(path, sizeof path, "/proc/self/task/%ld/syscall", restart->thread);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  bool found = file >= 0 && read(file, text, sizeof text - 1) > 0;
  if (file >= 0) close(file);
  found = found && read_number(&next, &restart->number);
  for (int index = 0; index < 6; index++)
    found = found && read_number(&next, &restart->arguments[index]);
  restart->is_in_call =
      found && read_number(&next, &restart->stack) && read_number(&next, &restart->address);
}

/* The kernel keeps the time left of some calls until the handler returns, for restart_syscall. The
 * rest are made again: most have an absolute timeout, or one that the kernel has counted down. */
static long way_to_finish(const Restart *restart) {
  switch (restart->number) {
  case SYS_nanosleep:
  case SYS_poll: return SYS_restart_syscall;
  case SYS_clock_nanosleep:
    return restart->arguments[1] & TIMER_ABSTIME ? SYS_clock_nanosleep : SYS_restart_syscall;
  case SYS_futex: return restart->arguments[3] != 0 ? SYS_restart_syscall : -1;
  case SYS_select:
  case SYS_pselect6:
  case SYS_ppoll:
  case SYS_epoll_wait:
  case SYS_epoll_pwait:
  case SYS_pause:
  case SYS_read:
  case SYS_recvfrom:
  case SYS_recvmsg:
  case SYS_accept:
  case SYS_accept4: return (long)restart->number;
  default: return -1;
  }
}

/* A call leaves its arguments in their registers. */
static bool was_cut_short(const Restart *restart, const greg_t *registers) {
  static const int places[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
  for (int index = 0; index < 6; index++)
    if ((unsigned long)registers[places[index]] != restart->arguments[index]) return false;
  return registers[REG_RAX] == -EINTR && (unsigned long)registers[REG_RIP] == restart->address &&
         (unsigned long)registers[REG_RSP] == restart->stack;
}

void restart_finish_call(const Restart *restart, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  if (!restart->is_in_call || !was_cut_short(restart, registers)) return;
  long number = way_to_finish(restart);
  if (number < 0) return;
  const unsigned long *with = restart->arguments;
  long result = syscall(number, with[0], with[1], with[2], with[3], with[4], with[5]);
  registers[REG_RAX] = result == -1 ? -errno : result;
}

#else

void restart_init(Restart *restart) { *restart = (Restart){0}; }
void restart_prepare(Restart *restart) { (void)restart; }
void restart_finish_call(const Restart *restart, void *context) { (void)restart, (void)context; }

#endif

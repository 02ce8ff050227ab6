#include "runtime/platform/thread.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/list.h"

/* Reading a thread's clock takes longer than this only if the reader was preempted. */
#define QUICK_READING (MILLISECOND / 10)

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

static void on_signal(SignalListener *listener, const siginfo_t *signal) {
  (void)signal;
  InterruptTarget *target = CONTAINER_OF(listener, InterruptTarget, listener);
  if (pthread_equal(listener->thread, pthread_self())) target->receive(target);
}

int thread_accept_interrupts(InterruptTarget *target) {
  sigset_t *wanted = &target->listener.wanted;
  sigemptyset(wanted);
  sigaddset(wanted, SIGURG);
  target->listener.receive = on_signal;
  target->kernel_id = gettid();
  int error = pthread_getcpuclockid(pthread_self(), &target->cpu_clock);
  if (error == 0) error = pthread_sigmask(SIG_UNBLOCK, wanted, NULL);
  return error != 0 ? error : signals_listen(&target->listener);
}

void thread_refuse_interrupts(InterruptTarget *target) {
  if (target->has_cpu_timer) (void)timer_delete(target->cpu_timer); /* it is a valid one */
  signals_forget(&target->listener);
}

void thread_interrupt(pthread_t thread) {
  (void)pthread_kill(thread, SIGURG); /* fails only for a thread that has ended */
}

/* Linux delivers the signal of a CPU timer as the thread returns to its own code. Without a timer
 * there is no interrupt, and the next request tries again. */
void thread_interrupt_when_running(InterruptTarget *target) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
  event._sigev_un._tid = target->kernel_id;
  if (!target->has_cpu_timer && timer_create(target->cpu_clock, &event, &target->cpu_timer) != 0)
    return;
  target->has_cpu_timer = true;
  /* With less, a running thread's timer could expire within this call, and signal at once. */
  struct itimerspec soon = {.it_value.tv_nsec = MILLISECOND};
  (void)timer_settime(target->cpu_timer, 0, &soon, NULL); /* its arguments are valid */
}

static Nanoseconds cpu_time(const InterruptTarget *target) {
  struct timespec time = {0, 0};
  (void)clock_gettime(target->cpu_clock, &time); /* fails only for a thread that has ended */
  return time.tv_sec * SECOND + time.tv_nsec;
}

/* Tells a thread that waits for a processor from one that is blocked, where /proc can. */
static bool is_runnable(const InterruptTarget *target) {
  char text[128] = "", path[64];
  (void)snprintf(path, sizeof path, "/proc/self/task/%d/stat", (int)target->kernel_id);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const char *name_end = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
  close(file);
  return name_end != NULL && strncmp(name_end, ") R", 3) == 0;
}

bool thread_is_asleep(const InterruptTarget *target) {
  Nanoseconds used = cpu_time(target);
  if (is_runnable(target)) return false;
  Nanoseconds begun = clock_real();
  return cpu_time(target) == used && clock_real() - begun < QUICK_READING;
}

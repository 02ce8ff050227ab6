#include "runtime/platform/thread.h"

#include <errno.h>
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

/* Linux delivers the signal of a CPU timer as the thread returns to its own code. */
static int start_cpu_timer(InterruptTarget *target, Nanoseconds delay, Nanoseconds period) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
  event._sigev_un._tid = target->kernel_id;
  if (!target->has_cpu_timer && timer_create(target->cpu_clock, &event, &target->cpu_timer) != 0)
    return errno;
  target->has_cpu_timer = true;
  struct itimerspec setting = {.it_value = {delay / SECOND, delay % SECOND},
                               .it_interval = {period / SECOND, period % SECOND}};
  return timer_settime(target->cpu_timer, 0, &setting, NULL) == 0 ? 0 : errno;
}

static bool is_cpu_timer_running(const InterruptTarget *target) {
  struct itimerspec left;
  return target->has_cpu_timer && timer_gettime(target->cpu_timer, &left) == 0 &&
         left.it_value.tv_nsec != 0;
}

/* A running timer is left alone, or frequent requests would put it off for ever. With a shorter
 * delay it could expire while it is being set, and signal at once. If there is no timer to be had,
 * the next request tries again. */
void thread_interrupt_when_running(InterruptTarget *target) {
  if (!is_cpu_timer_running(target)) (void)start_cpu_timer(target, MILLISECOND, 0);
}

int thread_interrupt_periodically(InterruptTarget *target, Nanoseconds period) {
  return start_cpu_timer(target, period, period);
}

static Nanoseconds read_clock(clockid_t clock) {
  struct timespec time = {0, 0};
  (void)clock_gettime(clock, &time); /* fails only for a thread that has ended */
  return time.tv_sec * SECOND + time.tv_nsec;
}

Nanoseconds thread_own_cpu_time(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

Nanoseconds thread_cpu_time(const InterruptTarget *target) { return read_clock(target->cpu_clock); }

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
  Nanoseconds used = thread_cpu_time(target);
  if (thread_cpu_time(target) != used || is_runnable(target)) return false;
  Nanoseconds begun = clock_real();
  return thread_cpu_time(target) == used && clock_real() - begun < QUICK_READING;
}

/* The watchdog's side of the blocking report. */
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "runtime/base/text.h"
#include "runtime/diagnostics/parts.h"

/* A probe that has not fired by then is taken to be behind a C call. */
#define ANSWER_TIME (50 * MILLISECOND)

/* A gap between looks that is this much too long means that the process was stopped. */
static Nanoseconds stop_margin(const Stall *stall) {
  return stall->slow / 2 > 20 * MILLISECOND ? stall->slow / 2 : 20 * MILLISECOND;
}

static Nanoseconds guess_head_start(const Monitor *monitor, Nanoseconds now) {
  const Stall *stall = &monitor->stall;
  const Clock *clock = &monitor->loop->clock;
  Nanoseconds most = now - stall->watched;
  if (!clock->is_virtual && now - clock->origin - stall->clock_time < most)
    most = now - clock->origin - stall->clock_time;
  return most < 0 ? 0 : most < stall->period ? most : stall->period;
}

void stall_follow(Monitor *monitor, uint64_t number, Nanoseconds now) {
  Stall *stall = &monitor->stall;
  Step *step = &stall->step;
  Nanoseconds excess = now - stall->watched - stall->period;
  if (step->number != number) {
    *step = (Step){.number = number, .seen = now, .head_start = guess_head_start(monitor, now)};
  } else if (excess > stop_margin(stall)) {
    step->seen += excess;
    if (step->waiting_since != 0) step->waiting_since += excess;
  }
  if (now > stall->watched) stall->watched = now;
}

Nanoseconds stall_duration(const Monitor *monitor, Nanoseconds now) {
  const Step *step = &monitor->stall.step;
  Nanoseconds real = now - step->seen + step->head_start;
  if (!monitor->loop->clock.is_virtual) return real;
  return nanoseconds_add(step->slept, real > monitor->stall.slow ? real : 0);
}

Nanoseconds stall_clock(const Monitor *monitor, Nanoseconds now) {
  const Clock *clock = &monitor->loop->clock;
  if (!clock->is_virtual) return now - clock->origin;
  return nanoseconds_add(monitor->stall.clock_time, now - monitor->stall.step.seen);
}

/* An alarm that has rung looks like ready I/O. If the step ends just as it is silenced, the ring
 * may have been a new one, so the loop is woken in its place. */
static void silence_alarm(Monitor *monitor, uint64_t number) {
#ifdef ALARM_USES_TIMERFD
  uint64_t rings = 0;
  if (read(monitor->loop->alarm.descriptor, &rings, sizeof rings) > 0 &&
      monitor_step(monitor) != number)
    inbox_wake_loop(monitor->loop->inbox);
#else
  (void)monitor, (void)number;
#endif
}

static bool is_io_ready(Monitor *monitor, uint64_t number) {
  struct pollfd backend = {.fd = uv_backend_fd(monitor->loop->uv), .events = POLLIN};
  if (poll(&backend, 1, 0) <= 0) return false;
  silence_alarm(monitor, number);
  return poll(&backend, 1, 0) > 0;
}

static bool is_task_ready(const Loop *loop) {
  return atomic_load_explicit(&loop->first_ready, memory_order_relaxed) != NULL;
}

int stall_find_waiters(Monitor *monitor, uint64_t number, Nanoseconds time) {
  const Loop *loop = monitor->loop;
  return (is_task_ready(loop) ? WAITER_READY : 0) |
         (loop->timers.earliest < time ? WAITER_TIMER : 0) |
         (is_io_ready(monitor, number) ? WAITER_IO : 0);
}

/* Whether the loop's thread has spent most of the time since the last call off the processor. */
static bool is_asleep(Stall *stall) {
  struct timespec time;
  if (clock_gettime(stall->cpu_clock, &time) != 0) return true;
  Nanoseconds before = stall->cpu_time;
  stall->cpu_time = time.tv_sec * SECOND + time.tv_nsec;
  return stall->cpu_time - before < stall->period / 2;
}

/* Where restart.h cannot help, a nudge cuts a sleep short, so a step risks that only once. Returns
 * whether it nudged. */
static bool ask(Monitor *monitor, Nanoseconds now, bool asleep) {
  Stall *stall = &monitor->stall;
  Step *step = &stall->step;
  bool is_known = stall->call != NULL && stall->call_step == step->number;
  if (asleep && !is_known && step->was_disturbed) return false;
  if (!stall->glimpse.is_wanted) {
    stall->glimpse.restart.is_in_call = false;
    if (!is_known) restart_prepare(&stall->glimpse.restart);
    step->was_asleep = stall->glimpse.restart.is_in_call;
    stall->glimpse.is_wanted = true;
  }
  step->was_disturbed |= asleep && !is_known;
  step->asked = now;
  return nudge_send(monitor->thread);
}

static void describe_glimpse(const Glimpse *glimpse, int waiters, StallSample *sample) {
  static const BlockingCall unknown = {
      "a C function",
      "its line is given when it returns; lull.to_thread keeps such calls off the loop"};
  const BlockingCall *call = glimpse->call != NULL ? glimpse->call : &unknown;
  *sample = (StallSample){.advice = call->advice};
  if (glimpse->call != NULL) sample->site = glimpse->site;
  text_append(sample->culprit, sizeof sample->culprit, "%s", call->name);
  text_append(sample->task, sizeof sample->task, "%s", glimpse->label.text);
  if (glimpse->label.line > 0)
    text_append(sample->task, sizeof sample->task, ":%d", glimpse->label.line);
  stall_sample_sketch_waiters(sample, waiters);
}

static void announce_glimpse(Monitor *monitor, Nanoseconds now, int waiters) {
  Stall *stall = &monitor->stall;
  const Glimpse *glimpse = &stall->glimpse;
  if (glimpse->is_wanted || glimpse->step != stall->step.number) return;
  if (!glimpse->awaits_io) waiters &= ~WAITER_IO;
  if (waiters == 0) return;
  StallSample sample;
  describe_glimpse(glimpse, waiters, &sample);
  if (stall_log_announce(&stall->log, &sample, stall_duration(monitor, now)))
    stall->step.told = sample.site.line != 0 ? TOLD_SITE : TOLD_TASK;
}

static void pursue(Monitor *monitor, Nanoseconds now, int waiters, bool asleep) {
  Stall *stall = &monitor->stall;
  Step *step = &stall->step;
  bool is_stuck = now - step->seen >= stall_patience(stall);
  if (step->asked != 0) {
    if (is_stuck && now - step->asked >= ANSWER_TIME) announce_glimpse(monitor, now, waiters);
  } else if (now - step->seen < step->next_look || !ask(monitor, now, asleep)) {
    if (is_stuck && step->weight != 0 &&
        stall_log_announce(&stall->log, &stall->sample, stall_duration(monitor, now)))
      step->told = TOLD_ALL;
  }
}

/* A task that the step itself has only just made ready has not been kept waiting yet. */
static void watch_step(Monitor *monitor, uint64_t number, Nanoseconds now) {
  Stall *stall = &monitor->stall;
  Step *step = &stall->step;
  stall_follow(monitor, number, now);
  if (step->seen == now) {
    if (is_task_ready(monitor->loop)) step->waiting_since = now - step->head_start;
    return;
  }
  bool asleep = is_asleep(stall);
  int waiters = stall_find_waiters(monitor, number, stall_clock(monitor, now));
  if ((waiters & ~WAITER_TIMER) == 0)
    step->waiting_since = 0;
  else if (step->waiting_since == 0)
    step->waiting_since = now;
  if (waiters == 0 || now - step->seen < stall->slow || step->told != TOLD_NOTHING) return;
  if (waiters == WAITER_READY && now - step->waiting_since < stall->slow / 2) return;
  if (monitor_step(monitor) == number) pursue(monitor, now, waiters, asleep);
}

Nanoseconds stall_watch(Monitor *monitor, Nanoseconds now) {
  Stall *stall = &monitor->stall;
  pthread_mutex_lock(&stall->lock);
  uint64_t number = monitor_step(monitor);
  if (number != 0) watch_step(monitor, number, now);
  pthread_mutex_unlock(&stall->lock);
  return stall->period;
}

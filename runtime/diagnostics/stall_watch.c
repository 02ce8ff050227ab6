#include "runtime/diagnostics/stall_watch.h"

#include <poll.h>

#include "runtime/base/text.h"

/* A hook that has not fired by then is taken to be behind a C call. */
#define ANSWER_TIME (50 * MILLISECOND)

/* A gap between looks that is this much too long means that the process was stopped. */
static Nanoseconds stop_margin(const Stall *stall) {
  return stall->slow / 2 > 20 * MILLISECOND ? stall->slow / 2 : 20 * MILLISECOND;
}

static Nanoseconds guess_head_start(const Stall *stall, Nanoseconds now) {
  const Clock *clock = &stall->instrument.loop->clock;
  Nanoseconds most = now - stall->watched;
  if (!clock->is_virtual && now - clock->origin - stall->clock_time < most)
    most = now - clock->origin - stall->clock_time;
  return most < 0 ? 0 : most < stall->period ? most : stall->period;
}

void stall_follow(Stall *stall, uint64_t number, Nanoseconds now) {
  Step *step = &stall->step;
  Nanoseconds excess = now - stall->watched - stall->period;
  if (step->number != number) {
    *step = (Step){.number = number, .seen = now, .head_start = guess_head_start(stall, now)};
  } else if (excess > stop_margin(stall)) {
    step->seen += excess;
    if (step->waiting_since != 0) step->waiting_since += excess;
  }
  if (now > stall->watched) stall->watched = now;
}

Nanoseconds stall_duration(const Stall *stall, Nanoseconds now) {
  const Step *step = &stall->step;
  Nanoseconds real = now - step->seen + step->head_start;
  if (!stall->instrument.loop->clock.is_virtual) return real;
  return nanoseconds_add(step->slept, real > stall->slow ? real : 0);
}

Nanoseconds stall_clock(const Stall *stall, Nanoseconds now) {
  const Clock *clock = &stall->instrument.loop->clock;
  if (!clock->is_virtual) return now - clock->origin;
  return nanoseconds_add(stall->clock_time, now - stall->step.seen);
}

/* An alarm that has rung looks like ready I/O. If the step ends just as it is silenced, the ring
 * may have been a new one, so the loop is woken in its place. */
static void silence_alarm(Stall *stall, uint64_t number) {
  Loop *loop = stall->instrument.loop;
  if (alarm_silence(&loop->alarm) && watchdog_step(loop) != number) inbox_wake_loop(loop->inbox);
}

static bool is_io_ready(Stall *stall, uint64_t number) {
  struct pollfd backend = {.fd = uv_backend_fd(stall->instrument.loop->uv), .events = POLLIN};
  if (poll(&backend, 1, 0) <= 0) return false;
  silence_alarm(stall, number);
  return poll(&backend, 1, 0) > 0;
}

int stall_find_waiters(Stall *stall, uint64_t number, Nanoseconds time) {
  const Loop *loop = stall->instrument.loop;
  return (loop_has_ready_task(loop) ? WAITER_READY : 0) |
         (loop->timers.earliest < time ? WAITER_TIMER : 0) |
         (loop_awaits_io(loop) && is_io_ready(stall, number) ? WAITER_IO : 0);
}

void stall_set_hook(InterruptTarget *target) {
  Stall *stall = CONTAINER_OF(target, Stall, target);
  Loop *loop = stall->instrument.loop;
  HookRequest *request = &stall->request;
  if (!atomic_compare_exchange_strong(&request->state, &(int){HOOK_ASKED}, HOOK_SETTING)) return;
  hook_want(loop, &stall->sampler, HOOK_NEXT);
  uint64_t step = watchdog_step(loop);
  request->step = step != 0 && loop->current != NULL ? step : 0;
  if (request->step != 0) task_tree_copy_label(&request->label, loop->current);
  request->call = stall->call_step == request->step ? stall->call : NULL;
  request->time = clock_real();
  request->state = HOOK_SET;
  instrument_ask_attention(loop);
}

/* A signal would cut a blocking system call short. So a thread that is asleep gets none, and has
 * its hook set from here; and one that is running gets a signal that waits until it is outside the
 * kernel. It may fall asleep before that, so this is repeated until the hook is set. */
static void pursue_request(Stall *stall) {
  Loop *loop = stall->instrument.loop;
  hook_hold(loop);
  stall->step.was_asleep = thread_is_asleep(&stall->target);
  if (stall->step.was_asleep) stall_set_hook(&stall->target);
  hook_release(loop);
  if (!stall->step.was_asleep) thread_interrupt_when_running(&stall->target);
}

/* For a step that is stuck in a C call, and so has given no sample. */
static void announce_stuck_call(Stall *stall, Nanoseconds now, int waiters) {
  static const BlockingCall unknown = {
      "a C function",
      "its line is given when it returns; lull.to_thread keeps such calls off the loop"};
  const HookRequest *request = &stall->request;
  if (request->state != HOOK_SET || request->step != stall->step.number) return;
  const BlockingCall *call = request->call != NULL ? request->call : &unknown;
  StallSample sample = {.advice = call->advice};
  if (request->call != NULL) sample.site = stall->call_site;
  text_append(sample.culprit, sizeof sample.culprit, "%s", call->name);
  text_append(sample.task, sizeof sample.task, "%s", request->label.text);
  if (request->label.line > 0)
    text_append(sample.task, sizeof sample.task, ":%d", request->label.line);
  stall_sample_sketch_waiters(&sample, waiters);
  if (stall_log_announce(&stall->log, &sample, stall_duration(stall, now)))
    stall->step.told = sample.site.line != 0 ? TOLD_SITE : TOLD_TASK;
}

static void watch_stall(Stall *stall, Nanoseconds now, int waiters) {
  Step *step = &stall->step;
  bool is_stuck = now - step->seen >= stall_announce_time(stall);
  if (step->asked != 0) {
    if (is_stuck && now - step->asked >= ANSWER_TIME) announce_stuck_call(stall, now, waiters);
  } else if (now - step->seen >= step->next_look) {
    step->asked = now;
    atomic_compare_exchange_strong(&stall->request.state, &(int){HOOK_SET}, HOOK_ASKED);
  } else if (is_stuck && step->weight != 0 &&
             stall_log_announce(&stall->log, &stall->sample, stall_duration(stall, now))) {
    step->told = TOLD_ALL;
  }
  if (stall->request.state == HOOK_ASKED) pursue_request(stall);
}

/* A task that the step itself has only just made ready has not been kept waiting yet. */
static void watch_step(Stall *stall, uint64_t number, Nanoseconds now) {
  Step *step = &stall->step;
  stall_follow(stall, number, now);
  if (step->seen == now) {
    if (loop_has_ready_task(stall->instrument.loop)) step->waiting_since = now - step->head_start;
    return;
  }
  int waiters = stall_find_waiters(stall, number, stall_clock(stall, now));
  if ((waiters & ~WAITER_TIMER) == 0)
    step->waiting_since = 0;
  else if (step->waiting_since == 0)
    step->waiting_since = now;
  if (waiters == 0 || now - step->seen < stall->slow || step->told != TOLD_NOTHING) return;
  if (waiters == WAITER_READY && now - step->waiting_since < stall->slow / 2) return;
  if (watchdog_step(stall->instrument.loop) == number) watch_stall(stall, now, waiters);
}

Nanoseconds stall_watch(Check *check, Nanoseconds now) {
  Stall *stall = CONTAINER_OF(check, Stall, check);
  pthread_mutex_lock(&stall->lock);
  uint64_t number = watchdog_step(stall->instrument.loop);
  if (number != 0) watch_step(stall, number, now);
  pthread_mutex_unlock(&stall->lock);
  return stall->period;
}

#include "runtime/diagnostics/stall_watch.h"

#include "runtime/base/text.h"

/* A hook that has not run this long after it was asked for is behind a C call or a finalizer. */
#define ANSWER_TIME (50 * MILLISECOND)

/* By this long after a sample, the loop finder has done its work on it. */
#define FINDER_TIME (10 * MILLISECOND)

/* Asking for a sample. */

void stall_set_hook(InterruptTarget *target) {
  Stall *stall = CONTAINER_OF(target, Stall, target);
  Loop *loop = stall->instrument.loop;
  HookRequest *request = &stall->request;
  if (!atomic_compare_exchange_strong(&request->state, &(int){HOOK_ASKED}, HOOK_SETTING)) return;
  uint64_t step = loop->current != NULL ? watchdog_step(loop) : 0;
  if (atomic_exchange(&request->step, step) != step) stall_request_clear(request);
  if (step != 0) {
    task_tree_copy_label(&request->label, loop->current);
    if (request->settings++ == 0) request->first_cpu_time = thread_cpu_time(target);
    request->settings_in_finalizer += stall_is_in_finalizer(loop->scratch);
    hook_want(loop, &stall->sampler, HOOK_NEXT);
    instrument_ask_attention(loop);
  }
  request->state = HOOK_SET;
}

/* A signal would cut a blocking system call short, so a thread that is asleep gets none, and has
 * its hook set from here. Returns false if the thread has woken since it was seen asleep. */
static bool set_hook_of_sleeper(Stall *stall) {
  hook_hold(stall->instrument.loop);
  bool is_asleep = thread_is_asleep(&stall->target);
  if (is_asleep) {
    stall_set_hook(&stall->target);
    stall->request.found_asleep = true;
  }
  hook_release(stall->instrument.loop);
  return is_asleep;
}

/* A running thread gets a signal that waits until it is outside the kernel. It may fall asleep
 * before then, and in that case the next look sets the hook. */
static void ask_for_sample(Stall *stall) {
  if (!atomic_exchange(&stall->is_sample_wanted, true)) stall->wanted_since = stall->clock.time;
  atomic_compare_exchange_strong(&stall->request.state, &(int){HOOK_SET}, HOOK_ASKED);
  if (!stall->clock.was_asleep || !set_hook_of_sleeper(stall))
    thread_interrupt_when_running(&stall->target);
}

/* Announcing a stall that goes on. */

static void announce(Stall *stall, Episode *episode, const StallSample *sample, Told told) {
  StallFacts facts = episode_facts(stall, episode, sample);
  if (!stall_log_announce(&stall->log, &facts, told)) return;
  episode->told = told;
  episode->announced = sample->site;
}

/* The step is stuck where no hook runs. Its line is known only if the call has given it. */
static void announce_without_sample(Stall *stall) {
  static const BlockingCall unknown = {
      "a C function",
      "its line is given when it returns; lull.to_thread keeps such calls off the loop"};
  const HookRequest *request = &stall->request;
  if (request->state != HOOK_SET || request->step != stall->step.step) return;
  const BlockingCall *call = stall->call_step == stall->step.step ? stall->call : NULL;
  if (call != NULL && *stall->call_sample.task != '\0') {
    announce(stall, &stall->step, &stall->call_sample, TOLD_ALL);
    return;
  }
  StallSample sample = {.task = ""};
  stall_sample_blame_call(NULL, &sample, call != NULL ? call : &unknown);
  if (call != NULL) sample.site = stall->call_sample.site;
  bool is_finalizer = stall_request_met_finalizer(request);
  if (is_finalizer && call == NULL) stall_sample_blame_finalizer(&sample);
  if (is_finalizer) sample.kind = SAMPLE_FINALIZER;
  text_append(sample.task, sizeof sample.task, "%s", request->label.text);
  if (request->label.line > 0)
    text_append(sample.task, sizeof sample.task, ":%d", request->label.line);
  announce(stall, &stall->step, &sample, call != NULL || is_finalizer ? TOLD_SITE : TOLD_TASK);
}

static bool is_to_be_announced(const Stall *stall, const Episode *episode) {
  return episode->is_stall && episode->told == TOLD_NOTHING &&
         episode_real_age(stall, episode) >= stall_announce_time(stall);
}

/* What is announced is where the step is now, and not where it has spent the most time so far. */
static void announce_step(Stall *stall) {
  const StepSamples *samples = &stall->samples;
  if (stall->is_sample_wanted) {
    if (stall->clock.time - stall->wanted_since >= ANSWER_TIME) announce_without_sample(stall);
  } else if (samples->latest.weight != 0 && samples->taken_at >= stall_announce_time(stall) &&
             episode_real_age(stall, &stall->step) - samples->taken_at >= FINDER_TIME) {
    announce(stall, &stall->step, &samples->latest, TOLD_ALL);
  }
}

/* Looking at the loop. */

/* A step is sampled before it is a stall, because the first of its calls may be the longest. Only
 * a task that has the loop to itself is left alone, unless it may be repeating an earlier stall. */
static bool is_sample_due(const Stall *stall) {
  const Loop *loop = stall->instrument.loop;
  bool may_matter = loop_has_ready_task(loop) || loop->timers.earliest != NEVER ||
                    loop_awaits_io(loop) || stall->log.count > 0;
  return may_matter && episode_real_age(stall, &stall->step) >= stall->samples.due_at;
}

static void watch_step(Stall *stall, int waiters) {
  bool is_new_stall = episode_note_waiters(stall, &stall->step, waiters);
  if (is_new_stall) {
    stall->step_needs_ending = true;
    instrument_ask_attention(stall->instrument.loop);
    stall->samples.due_at = 0;
  }
  if (is_to_be_announced(stall, &stall->step)) announce_step(stall);
  bool is_short_step_of_turn = stall->turn.is_open && stall->step.start == stall->clock.time;
  if (stall->is_sample_wanted || is_sample_due(stall) || is_short_step_of_turn)
    ask_for_sample(stall);
}

static void watch_callbacks(Stall *stall, int waiters) {
  if (episode_note_waiters(stall, &stall->callbacks, waiters)) stall->turn_needs_ending = true;
  if (!is_to_be_announced(stall, &stall->callbacks)) return;
  StallSample sample = {.task = ""};
  stall_sample_blame_callbacks(&sample);
  announce(stall, &stall->callbacks, &sample, TOLD_ALL);
}

static void watch_turn(Stall *stall, int waiters) {
  stall_note_turn_waiters(stall, waiters);
  if (stall->turn.told == TOLD_NOTHING && stall_is_turn_too_long(stall) &&
      stall_turn_delay(stall) >= stall_announce_time(stall))
    announce(stall, &stall->turn, stall_tally_heaviest(&stall->turn_tally), TOLD_ALL);
}

/* Most looks find a new turn, and so nothing that has lasted. Those cost only the clocks. */
static void look(Stall *stall, bool is_same_turn, bool is_asleep) {
  Loop *loop = stall->instrument.loop;
  uint64_t step = watchdog_step(loop);
  Episode *episode = stall_catch_up(stall, step, is_asleep);
  if (!is_same_turn) stall->is_sample_wanted = false;
  if (!is_same_turn || !episode->is_open) return;
  int waiters = waiters_find(loop, stall_loop_time(stall, episode), stall->was_polled);
  if (stall->turns != stall->seen_turn) return;
  if (step != 0 && !loop->clock.is_virtual) watch_turn(stall, waiters);
  if (watchdog_step(loop) != step) return;
  if (step != 0)
    watch_step(stall, waiters);
  else
    watch_callbacks(stall, waiters);
}

/* Whether the thread is asleep is asked before the lock is taken, or it might be asleep on that. */
Nanoseconds stall_watch(Check *check, Nanoseconds now) {
  (void)now;
  Stall *stall = CONTAINER_OF(check, Stall, check);
  if (stall->is_with_host) return stall->period;
  bool is_same_turn = stall->turns == stall->seen_turn;
  bool is_asleep = is_same_turn && !watchdog_is_loop_idle(check->watchdog) &&
                   thread_is_asleep(&stall->target) && !watchdog_is_loop_idle(check->watchdog);
  pthread_mutex_lock(&stall->lock);
  look(stall, is_same_turn, is_asleep);
  pthread_mutex_unlock(&stall->lock);
  return stall->period;
}

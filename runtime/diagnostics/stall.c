#include "runtime/diagnostics/stall.h"

#include <string.h>

#include "runtime/diagnostics/lag.h"
#include "runtime/diagnostics/stall_sampler.h"
#include "runtime/diagnostics/stall_watch.h"

static const InstrumentKind stall_kind;

/* Reporting what has ended. A report may run finalizers, so it is written under the lock and sent
 * after it. */

/* Under the lock. If another place was announced, this one has yet to be told. */
static void log_stall(Stall *stall, const Episode *episode, const StallSample *sample,
                      StallReport *report) {
  bool was_elsewhere =
      episode->told != TOLD_NOTHING && (episode->announced.line != sample->site.line ||
                                        strcmp(episode->announced.chunk, sample->site.chunk) != 0);
  StallFacts facts = episode_facts(stall, episode, sample);
  stall_log_add(&stall->log, &facts, was_elsewhere ? TOLD_TASK : episode->told, report);
  stall->count++;
}

/* Under the lock. What is reported on its own is not counted again as part of the turn. */
static void take_out_of_turn(Stall *stall, const Episode *episode) {
  if (stall->turn.start < episode->start)
    stall->turn.start += episode_real_age(stall, episode);
  else
    stall->turn.start = stall->clock.time;
}

/* Under the lock. */
static void add_step_to_turn(Stall *stall) {
  const StallTally *tally = &stall->samples.tally;
  if (!stall->turn.is_open) return;
  for (int index = 0; index < tally->count; index++)
    stall_tally_add(&stall->turn_tally, &tally->places[index]);
  stall->turn.virtual_sleep = nanoseconds_add(stall->turn.virtual_sleep, stall->step.virtual_sleep);
}

/* Under the lock. An overdue timer shows its own lag, and so does a blocking sleep for tasks. */
static void record_lag(Stall *stall) {
  const Episode *step = &stall->step;
  bool is_shown = stall->samples.has_slept && step->waiters & (WAITER_READY | WAITER_TIMER);
  if (step->waiting_since != NEVER && !is_shown)
    lag_record(stall->instrument.loop, episode_age(stall, step) - step->waiting_since);
}

/* Under the lock. A long step at a line that has stalled before counts as a repeat even if nobody
 * is waiting, like the last of several jobs that block in turn. */
static void close_step(Stall *stall, StallReport *report) {
  Episode *step = &stall->step;
  StepSamples *samples = &stall->samples;
  step->is_open = false;
  if (samples->latest.weight == 0) return;
  stall_tally_add(&samples->tally, &samples->latest);
  const StallSample *heaviest = stall_tally_heaviest(&samples->tally);
  if (episode_is_long(stall, step) && (step->is_stall || stall_log_knows(&stall->log, heaviest))) {
    log_stall(stall, step, heaviest, report);
    record_lag(stall);
    take_out_of_turn(stall, step);
  } else {
    add_step_to_turn(stall);
  }
}

/* The watchdog's request for attention may come a step late. `task` is then not the one that ran in
 * the step that is open. */
static void end_step(Instrument *instrument, Task *task) {
  Stall *stall = (Stall *)instrument;
  Loop *loop = instrument->loop;
  if (task != NULL) stall_sample_ended_step(stall, task);
  if (!stall->step_needs_ending) return;
  StallReport report = {.text = ""};
  pthread_mutex_lock(&stall->lock);
  stall->step_needs_ending = false;
  bool is_tasks_step = task != NULL && stall->step.step == loop->switches;
  if (stall->step.is_open) {
    stall_catch_up(stall, stall->step.step, false);
    close_step(stall, &report);
  }
  pthread_mutex_unlock(&stall->lock);
  stall_report_send(loop, &report, is_tasks_step ? task : NULL);
}

/* The watchdog pauses with an idle loop, and may have missed the callbacks that ended its sleep.
 * But its last look is on record, so the processor time since then is known. */
static void end_callbacks(Stall *stall) {
  Loop *loop = stall->instrument.loop;
  StallReport report = {.text = ""};
  pthread_mutex_lock(&stall->lock);
  Episode *callbacks = stall_catch_up(stall, 0, false);
  if (loop->timers.earliest < stall_loop_time(stall, callbacks))
    episode_note_waiters(stall, callbacks, WAITER_TIMER);
  if (callbacks->is_stall) {
    StallSample sample = {.task = ""};
    stall_sample_blame_callbacks(&sample);
    log_stall(stall, callbacks, &sample, &report);
    take_out_of_turn(stall, callbacks);
  }
  callbacks->is_open = stall->step.is_open = false;
  pthread_mutex_unlock(&stall->lock);
  stall_report_send(loop, &report, NULL);
}

static void end_turn(Stall *stall) {
  stall->turn_needs_ending = false;
  end_callbacks(stall);
  StallReport report = {.text = ""};
  pthread_mutex_lock(&stall->lock);
  if (stall_is_turn_too_long(stall) || (stall->turn.is_open && stall->turn.told != TOLD_NOTHING))
    log_stall(stall, &stall->turn, stall_tally_heaviest(&stall->turn_tally), &report);
  stall->turn.is_open = false;
  pthread_mutex_unlock(&stall->lock);
  stall_report_send(stall->instrument.loop, &report, NULL);
}

/* The scheduler's events. */

#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

static void on_attention(Instrument *instrument, Task *task) {
  const Stall *stall = (Stall *)instrument;
  if (stall->is_sample_wanted || stall->step_needs_ending) end_step(instrument, task);
}

static void on_turn(Instrument *instrument, Task *none) {
  (void)none;
  Stall *stall = (Stall *)instrument;
  const Loop *loop = instrument->loop;
  bool was_long = loop->turn_time - stall->turn_time > stall->slow && !loop->clock.is_virtual;
  if (was_long || stall->turn_needs_ending) end_turn(stall);
  STORE(stall->turn_time, loop->turn_time);
  STORE(stall->was_polled, (loop->uv->active_handles | loop->uv->active_reqs.count) != 0);
  STORE(stall->had_due_timer, loop->timers.earliest <= loop->turn_time);
  STORE(stall->turns, stall->turns + 1);
}

/* A host has the thread between its calls of lull_step, and that time belongs to no turn. */
static void on_idle(Instrument *instrument, Task *none) {
  (void)none;
  Stall *stall = (Stall *)instrument;
  if (!instrument->loop->is_hosted) return;
  if (stall->turn_needs_ending || loop_now(instrument->loop) - stall->turn_time > stall->slow)
    end_turn(stall);
  stall->is_with_host = true;
}

static void on_busy(Instrument *instrument, Task *none) {
  (void)none;
  Stall *stall = (Stall *)instrument;
  if (!instrument->loop->is_hosted) return;
  stall->turns++;
  stall->is_with_host = false;
}

/* Reports the present step and turn, and the counts of repeats. */
static void on_exit_now(Instrument *instrument, Task *none) {
  (void)none;
  Stall *stall = (Stall *)instrument;
  watchdog_remove(&stall->check);
  on_attention(instrument, instrument->loop->current);
  if (!stall->is_with_host) end_turn(stall);
  for (StallReport report; stall_log_take_repeats(&stall->log, &report);)
    stall_report_send(instrument->loop, &report, NULL);
}

static void on_stop(Instrument *instrument, Task *none) {
  Stall *stall = (Stall *)instrument;
  on_exit_now(instrument, none);
  thread_refuse_interrupts(&stall->target);
  stall_sampler_close(stall);
  pthread_mutex_destroy(&stall->lock);
}

static const InstrumentKind stall_kind = {sizeof(Stall),
                                          {[EVENT_ATTENTION] = on_attention,
                                           [EVENT_TURN] = on_turn,
                                           [EVENT_IDLE] = on_idle,
                                           [EVENT_BUSY] = on_busy,
                                           [EVENT_EXIT] = on_exit_now,
                                           [EVENT_STOP] = on_stop}};

/* The interface. */

static Nanoseconds clamp(Nanoseconds time, Nanoseconds least, Nanoseconds most) {
  return time < least ? least : time > most ? most : time;
}

void stall_attach(lua_State *L, Loop *loop, Watchdog *watchdog, Nanoseconds slow) {
  Stall *stall = instrument_attach(L, loop, &stall_kind);
  stall->slow = slow;
  stall->period = clamp(slow / 10, MILLISECOND, 50 * MILLISECOND);
  stall->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  stall->check.run = stall_watch;
  stall->target.receive = stall_set_hook;
  stall_sampler_open(stall);
  watchdog_check_start(L, thread_accept_interrupts(&stall->target));
  watchdog_add(watchdog, &stall->check);
}

void stall_call_begin(lua_State *L, Loop *loop, const BlockingCall *call) {
  Stall *stall = instrument_find(loop, &stall_kind);
  if (stall == NULL) return;
  pthread_mutex_lock(&stall->lock);
  site_find(L, &stall->call_sample.site);
  *stall->call_sample.task = '\0';
  stall->call_step = watchdog_step(loop);
  stall->call = call;
  pthread_mutex_unlock(&stall->lock);
}

void stall_call_end(lua_State *L, Loop *loop) {
  Stall *stall = instrument_find(loop, &stall_kind);
  const BlockingCall *call = stall != NULL ? atomic_exchange(&stall->call, NULL) : NULL;
  if (call != NULL) stall_sample_call(L, stall, call);
}

void stall_before_sleep(lua_State *L, Loop *loop, Nanoseconds duration) {
  Stall *stall = instrument_find(loop, &stall_kind);
  if (stall == NULL) return;
  stall_call_begin(L, loop, &stall_blocking_sleep);
  stall_sample_before_sleep(L, stall, duration);
}

void stall_after_sleep(lua_State *L, Loop *loop, Nanoseconds duration, Nanoseconds unslept) {
  Stall *stall = instrument_find(loop, &stall_kind);
  if (stall != NULL) stall_sample_after_sleep(L, stall, duration - unslept);
}

/* The running step is included as soon as it is known to be a stall. */
uint64_t stall_count(const Loop *loop) {
  Stall *stall = instrument_find(loop, &stall_kind);
  if (stall == NULL) return 0;
  pthread_mutex_lock(&stall->lock);
  const Episode *step = &stall->step;
  bool is_stalling = step->is_open && step->is_stall && step->step == loop->switches;
  pthread_mutex_unlock(&stall->lock);
  return stall->count + is_stalling;
}

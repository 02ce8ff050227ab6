#include "runtime/diagnostics/stall_state.h"

/* What a step may take without adding to a turn's delay. A crowd of tasks that each do next to
 * nothing is load, and no line of it could be mended. */
#define STEP_ALLOWANCE (MILLISECOND / 50)

static Nanoseconds least(Nanoseconds one, Nanoseconds other) { return one < other ? one : other; }

static Nanoseconds most(Nanoseconds one, Nanoseconds other) { return one > other ? one : other; }

/* The real time since the last look counts if the thread is found asleep. But if that look is long
 * past, the watchdog was not running either, so the process was probably stopped. */
static void move_clock(Stall *stall, bool is_asleep) {
  HeldClock *clock = &stall->clock;
  Nanoseconds real = clock_real(), cpu = thread_cpu_time(&stall->target);
  Nanoseconds passed = real - clock->real;
  bool was_stopped = passed > stall->period + most(stall->slow / 2, 20 * MILLISECOND);
  if (was_stopped || !is_asleep) passed = least(passed, stall->period);
  if (!is_asleep && !clock->was_asleep) passed = 0;
  *clock = (HeldClock){clock->time + most(passed, cpu - clock->cpu), real, cpu, is_asleep};
}

static void open_episode(Stall *stall, Episode *episode, uint64_t step, Nanoseconds head_start) {
  *episode = (Episode){.step = step,
                       .is_open = true,
                       .start = stall->clock.time,
                       .head_start = head_start,
                       .waiting_since = NEVER};
}

/* What is new began after the last look, and not before its turn. */
static Nanoseconds guess_head_start(const Stall *stall, Nanoseconds last_look) {
  const Clock *clock = &stall->instrument.loop->clock;
  if (!clock->is_virtual) last_look = most(last_look, clock->origin + stall->turn_time);
  return least(most(stall->clock.real - last_look, 0), stall->period);
}

static void open_step(Stall *stall, uint64_t step, Nanoseconds head_start) {
  open_episode(stall, &stall->step, step, head_start);
  StepSamples *samples = &stall->samples;
  samples->taken_at = -head_start;
  samples->due_at = stall->period / 2;
  samples->has_slept = false;
  samples->latest.weight = samples->tally.count = 0;
  if (loop_has_ready_task(stall->instrument.loop)) stall->step.waiting_since = -head_start;
}

Episode *stall_catch_up(Stall *stall, uint64_t step, bool is_asleep) {
  Nanoseconds last_look = stall->clock.real;
  move_clock(stall, is_asleep);
  uint64_t turn = stall->turns, last_step = stall->instrument.loop->switches;
  if (turn != stall->seen_turn) stall->turn.is_open = stall->callbacks.is_open = false;
  stall->seen_turn = turn;
  if (step != 0 && stall->step.step != step)
    open_step(stall, step, guess_head_start(stall, last_look));
  if (step == 0 && (!stall->callbacks.is_open || stall->callbacks.step != last_step))
    open_episode(stall, &stall->callbacks, last_step, 0);
  return step != 0 ? &stall->step : &stall->callbacks;
}

Nanoseconds episode_real_age(const Stall *stall, const Episode *episode) {
  return most(stall->clock.time - episode->start, 0);
}

Nanoseconds episode_age(const Stall *stall, const Episode *episode) {
  return nanoseconds_add(episode_real_age(stall, episode), episode->virtual_sleep);
}

bool episode_is_long(const Stall *stall, const Episode *episode) {
  return most(episode_real_age(stall, episode), episode->virtual_sleep) > stall->slow;
}

/* A little real time beside virtual sleeps is left out, so that every run reports the same. */
Nanoseconds episode_duration(const Stall *stall, const Episode *episode) {
  Nanoseconds real = episode_real_age(stall, episode);
  return nanoseconds_add(episode->virtual_sleep,
                         real > stall->slow ? real + episode->head_start : 0);
}

bool episode_note_waiters(Stall *stall, Episode *episode, int waiters) {
  Nanoseconds age = episode_age(stall, episode);
  episode->waiting_since = waiters & ~WAITER_TIMER ? least(episode->waiting_since, age) : NEVER;
  /* A task that the step itself has only just made ready has not been kept waiting yet. */
  if (waiters == WAITER_READY && episode->waiting_since > age - stall->slow / 2) waiters = 0;
  if (waiters == 0 || !episode_is_long(stall, episode)) return false;
  episode->waiters |= waiters;
  if (episode->is_stall) return false;
  return episode->is_stall = true;
}

/* Ready tasks do not count here: they are what the turn is busy with. The exception is
 * one that a timer has woken, behind all the others. */
void stall_note_turn_waiters(Stall *stall, int waiters) {
  if (waiters & WAITER_READY && stall->had_due_timer) waiters |= WAITER_TIMER;
  waiters &= ~WAITER_READY;
  if (waiters == 0) return;
  if (!stall->turn.is_open) {
    open_episode(stall, &stall->turn, stall->instrument.loop->switches, 0);
    stall->turn_tally.count = 0;
  }
  stall->turn.waiters |= waiters;
}

/* A step is left out until it has ended, since it may prove to be a stall of its own. In virtual
 * time only sleeps count, so that every run reports the same. */
Nanoseconds stall_turn_delay(const Stall *stall) {
  const Loop *loop = stall->instrument.loop;
  if (loop->clock.is_virtual) return stall->turn.virtual_sleep;
  bool is_in_step = stall->step.is_open && stall->step.step == loop->switches;
  return (is_in_step ? stall->step.start : stall->clock.time) - stall->turn.start;
}

bool stall_is_turn_too_long(const Stall *stall) {
  if (!stall->turn.is_open || stall->turn_tally.count == 0) return false;
  Nanoseconds steps = (Nanoseconds)(stall->instrument.loop->switches - stall->turn.step);
  return steps > 0 && (stall_turn_delay(stall) - steps * STEP_ALLOWANCE) / 2 > stall->slow;
}

Nanoseconds stall_loop_time(const Stall *stall, const Episode *episode) {
  const Clock *clock = &stall->instrument.loop->clock;
  if (!clock->is_virtual) return stall->clock.real - clock->origin;
  Nanoseconds age = episode_real_age(stall, episode);
  return nanoseconds_add(stall->turn_time, age > stall->slow ? age : 0);
}

StallFacts episode_facts(const Stall *stall, const Episode *episode, const StallSample *sample) {
  bool is_turn = episode == &stall->turn;
  return (StallFacts){.sample = sample,
                      .is_of_short_steps = is_turn,
                      .duration =
                          is_turn ? stall_turn_delay(stall) : episode_duration(stall, episode),
                      .waiters = *episode->names.text != '\0' ? episode->names
                                                              : waiters_describe(episode->waiters)};
}

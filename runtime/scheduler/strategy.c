#include "runtime/scheduler/strategy.h"

/* A task that polls with sleep(0) for one that is held makes a run as slow as the holds are long.
 * So a run holds no more once it has spent this. */
#define HOLD_BUDGET 20000

#define FOREVER UINT64_MAX

/* Nothing says how many steps a program takes, so lengths are drawn on several scales. */
static uint64_t draw_length(Chooser *chooser) {
  static const uint64_t scales[] = {2, 8, 24, 64, 256, FOREVER};
  uint64_t scale = scales[chooser_draw(chooser, sizeof scales / sizeof *scales)];
  return scale == FOREVER ? LONGEST_HOLD : 1 + chooser_draw(chooser, scale);
}

static void begin_run(Chooser *chooser) {
  static const uint64_t delay_odds[] = {1, 2, 4, 32};
  chooser->hold_budget = HOLD_BUDGET;
  chooser->longest_hold = chooser_draw(chooser, 2) == 0 ? LONGEST_HOLD : LONGEST_HOLD / 32;
  chooser->delay_odds = delay_odds[chooser_draw(chooser, 4)];
  chooser->shuffles = chooser_draw(chooser, 2) == 0;
  if (chooser->strategy != STRATEGY_REPLAY) return;
  chooser->hold_budget = FOREVER;
  chooser->longest_hold = LONGEST_HOLD;
}

/* A blocking sleep moves the virtual clock while tasks are ready. A task that was held through
 * more than one could miss a deadline that it always meets. */
static bool may_be_held(const Chooser *chooser, const History *history) {
  if (history->held == 0) return chooser->hold_budget > 0;
  return chooser->hold_budget > 0 && history->held < chooser->longest_hold &&
         history->held_since == chooser->instrument.loop->clock.virtual_now;
}

/* After PCT (Burckhardt, Kothari, Musuvathi and Nagarakatte, 2010). That needs the length of the
 * run to place its changes of priority; here each task counts its own steps to the next. */
static void decide_by_priority(Chooser *chooser, Candidate *candidates, size_t count) {
  Candidate *highest = candidates;
  for (Candidate *each = candidates; each < candidates + count; each++) {
    History *history = each->history;
    if (history->steps >= history->demotion_step) {
      bool is_new = history->demotion_step == 0;
      history->priority =
          is_new ? (int64_t)chooser_draw(chooser, INT32_MAX) : --chooser->lowest_priority;
      history->demotion_step = history->steps + draw_length(chooser);
    }
    each->is_held = may_be_held(chooser, history);
    if (history->priority > highest->history->priority) highest = each;
  }
  highest->is_held = false;
}

static uint64_t find_given(const Chooser *chooser, ChoiceKind kind, const History *history) {
  return departures_find(chooser->given, chooser->given_count, kind,
                         history_key(history, history->steps));
}

static uint64_t choose_hold(Chooser *chooser, History *history) {
  if (chooser->strategy == STRATEGY_REPLAY) return find_given(chooser, CHOICE_HOLD, history);
  if (history->steps == 0) history->is_delayed = chooser_draw(chooser, 2) == 0;
  bool is_due = history->is_delayed && chooser_draw(chooser, chooser->delay_odds) == 0;
  return is_due ? draw_length(chooser) : 0;
}

static int64_t choose_rank(Chooser *chooser, const History *history) {
  if (chooser->strategy != STRATEGY_REPLAY)
    return chooser->shuffles ? (int64_t)chooser_draw(chooser, INT32_MAX) : 0;
  if (find_given(chooser, CHOICE_FIRST, history) != 0) return -1;
  return (int64_t)(find_given(chooser, CHOICE_LATER, history) & INT64_MAX);
}

static uint64_t rest_of_hold(const Candidate *candidate) {
  return candidate->is_held ? candidate->history->hold - candidate->history->held : 0;
}

static void decide_by_holds(Chooser *chooser, Candidate *candidates, size_t count) {
  Candidate *soonest = candidates;
  for (Candidate *each = candidates; each < candidates + count; each++) {
    History *history = each->history;
    if (history->held == 0) history->hold = choose_hold(chooser, history);
    each->is_held = history->held < history->hold && may_be_held(chooser, history);
    each->rank = choose_rank(chooser, history);
    if (rest_of_hold(each) < rest_of_hold(soonest)) soonest = each;
  }
  soonest->is_held = false;
}

void strategy_decide(Chooser *chooser, Candidate *candidates, size_t count) {
  if (chooser->longest_hold == 0) begin_run(chooser);
  if (chooser->strategy == STRATEGY_PRIORITIES)
    decide_by_priority(chooser, candidates, count);
  else
    decide_by_holds(chooser, candidates, count);
  for (size_t index = 0; index < count && chooser->hold_budget > 0; index++)
    chooser->hold_budget -= candidates[index].is_held;
}

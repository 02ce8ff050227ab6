#include "runtime/scheduler/ready.h"

#include <stdlib.h>

#include "runtime/scheduler/strategy.h"

static Task *take_first(Task **list) {
  Task *task = *list;
  *list = task->next_ready;
  return task;
}

/* Takes `count` tasks from `source`, and returns them in any order with equal chance. It is a merge
 * sort that draws lots, and so needs no memory. */
static Task *shuffle(Chooser *chooser, Task **source, size_t count) {
  Loop *loop = chooser->instrument.loop;
  if (count == 1) return take_first(source);
  size_t left_count = count / 2;
  Task *left = shuffle(chooser, source, left_count);
  Task *right = shuffle(chooser, source, count - left_count);
  Task *first = NULL;
  for (Task **end = &first; count > 0; count--) {
    bool from_left = chooser_draw(chooser, count) < left_count;
    left_count -= from_left;
    loop->last_ready = *end = take_first(from_left ? &left : &right);
    end = &loop->last_ready->next_ready;
  }
  return first;
}

static void shuffle_queue(Chooser *chooser, size_t count) {
  Loop *loop = chooser->instrument.loop;
  Task *source = loop->first_ready;
  ready_set_first(loop, shuffle(chooser, &source, count));
  loop->last_ready->next_ready = NULL;
}

/* NULL if memory ran out. */
static Candidate *list_candidates(Chooser *chooser, size_t count) {
  if (count > chooser->candidate_capacity) {
    Candidate *larger = reallocarray(chooser->candidates, 2 * count, sizeof *larger);
    if (larger == NULL) return NULL;
    chooser->candidates = larger;
    chooser->candidate_capacity = 2 * count;
  }
  Task *task = chooser->instrument.loop->first_ready;
  for (size_t place = 0; place < count; place++, task = task->next_ready)
    chooser->candidates[place] =
        (Candidate){.task = task, .history = chooser_history(chooser, task), .place = place};
  return chooser->candidates;
}

/* The order of a shuffle, as ranks, so that it can be logged like any other. */
static void rank_by_shuffle(Chooser *chooser, Candidate *candidates, size_t count) {
  shuffle_queue(chooser, count);
  int64_t rank = 0;
  for (Task *task = chooser->instrument.loop->first_ready; task != NULL; task = task->next_ready)
    chooser_history(chooser, task)->priority = rank++;
  for (size_t index = 0; index < count; index++)
    candidates[index].rank = candidates[index].history->priority;
}

static int compare_candidates(const void *left, const void *right) {
  const Candidate *a = left, *b = right;
  if (a->is_held != b->is_held) return a->is_held ? 1 : -1;
  if (!a->is_held && a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
  return a->place < b->place ? -1 : 1;
}

static size_t log_step(Chooser *chooser, const Candidate *candidate, ChoiceKind kind,
                       uint64_t value) {
  const History *history = candidate->history;
  return chooser_log(chooser, kind, history_key(history, history->steps), value);
}

/* Logs departures that give this order: the tasks from where the queue's own order ends go later.
 * A task that has come to the front is one departure, however many it has passed. */
static void log_drawn_order(Chooser *chooser, const Candidate *batch, size_t count) {
  size_t index = 1;
  if (count > 1 && batch[0].place > batch[1].place) {
    log_step(chooser, batch, CHOICE_FIRST, 1);
    index++;
  }
  while (index < count && batch[index - 1].place < batch[index].place) index++;
  for (uint64_t rank = 1; index < count; index++)
    log_step(chooser, &batch[index], CHOICE_LATER, rank++);
}

/* The first of the tasks that `one` has passed, or been passed by; else any other. */
static const Task *find_counterpart(const Candidate *batch, size_t count, const Candidate *one) {
  for (const Candidate *each = batch; each < batch + count; each++)
    if (each != one && (each < one) == (each->place > one->place)) return each->task;
  return batch[one == batch].task;
}

static void log_given_order(Chooser *chooser, const Candidate *batch, size_t count) {
  for (const Candidate *each = batch; count > 1 && each < batch + count; each++) {
    if (each->rank == 0) continue;
    bool is_first = each->rank < 0;
    size_t place = log_step(chooser, each, is_first ? CHOICE_FIRST : CHOICE_LATER,
                            is_first ? 1 : (uint64_t)each->rank);
    if (place >= STORY_LINES) continue;
    const Task *other = find_counterpart(batch, count, each);
    chooser_tell_order(chooser, place, is_first ? each->task : other, is_first ? other : each->task,
                       0);
  }
}

/* The log is kept up to date at each batch, since the run may end before the hold does. */
static void hold(Chooser *chooser, const Candidate *candidate, const Task *other) {
  History *history = candidate->history;
  if (history->held++ == 0) {
    history->held_since = chooser->instrument.loop->clock.virtual_now;
    history->log_place = log_step(chooser, candidate, CHOICE_HOLD, history->hold);
  }
  if (history->log_place == SIZE_MAX) return;
  if (chooser->strategy != STRATEGY_REPLAY)
    chooser->log->departures[history->log_place].value = history->held;
  chooser_tell_order(chooser, history->log_place, other, candidate->task, history->held);
}

/* Makes the queue of sorted candidates, and returns the last that is not held. */
static Task *enqueue(Chooser *chooser, const Candidate *candidates, size_t count) {
  size_t running = 1;
  while (running < count && !candidates[running].is_held) running++;
  if (chooser->strategy == STRATEGY_REPLAY)
    log_given_order(chooser, candidates, running);
  else
    log_drawn_order(chooser, candidates, running);
  Loop *loop = chooser->instrument.loop;
  for (size_t index = 0; index < count; index++) {
    const Candidate *each = &candidates[index];
    each->task->next_ready = index + 1 < count ? each[1].task : NULL;
    if (each->is_held) {
      hold(chooser, each, candidates[running - 1].task);
    } else {
      each->history->held = 0;
      each->history->steps++;
    }
  }
  ready_set_first(loop, candidates[0].task);
  loop->last_ready = candidates[count - 1].task;
  return candidates[running - 1].task;
}

Task *ready_arrange(Loop *loop) {
  Chooser *chooser = chooser_of(loop);
  size_t count = 1;
  for (Task *task = loop->first_ready; task != loop->last_ready; task = task->next_ready) count++;
  bool is_shuffle = chooser->strategy == STRATEGY_SHUFFLE;
  if (is_shuffle && chooser->log == NULL) {
    shuffle_queue(chooser, count);
    return loop->last_ready;
  }
  Candidate *candidates = list_candidates(chooser, count);
  if (candidates == NULL) return loop->last_ready;
  if (is_shuffle)
    rank_by_shuffle(chooser, candidates, count);
  else
    strategy_decide(chooser, candidates, count);
  qsort(candidates, count, sizeof *candidates, compare_candidates);
  return enqueue(chooser, candidates, count);
}

#include "runtime/search/shrink.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/text.h"

#define TIME_LIMIT (10 * SECOND)

/* A trial is taken to hang after this, and five times as long as the first took. */
#define LEAST_PATIENCE (500 * MILLISECOND)

/* Up to so many departures, it is worth trying them in pairs. */
#define FEW 12

/* The longest hold that is tried in place of all the departures. */
#define LONGEST_SINGLE_HOLD 128

/* A story would tell a shorter time as 0. */
#define SHORTEST_TIME (MILLISECOND / 100)

typedef struct Shrinker {
  Subject *subject;
  Trial *trial;
  Trial *best; /* has failed in the right way */
  Departure *proposal;
  Nanoseconds deadline, patience;
} Shrinker;

static size_t count_of(const Shrinker *shrinker) { return shrinker->best->log.count; }

static Departure departure_at(const Shrinker *shrinker, size_t index) {
  return shrinker->best->log.departures[index];
}

static bool must_stop(const Shrinker *shrinker) {
  Subject *subject = shrinker->subject;
  return clock_real() >= shrinker->deadline ||
         (subject->is_interrupted != NULL && subject->is_interrupted(subject));
}

/* Skips a number or an address, unless it is the line of "file:line:". */
static const char *skip_number(const char *start, const char *text) {
  if (!isdigit((unsigned char)*text) && !(*text == '-' && isdigit((unsigned char)text[1])))
    return text;
  const char *before = text, *end = text + 1;
  while (before > start && isdigit((unsigned char)before[-1])) before--;
  end += strspn(end, text[0] == '0' && text[1] == 'x' ? "x0123456789abcdef" : "0123456789.");
  return before > start && before[-1] == ':' && *end == ':' ? text : end;
}

/* Two runs fail in the same way if they end alike, with messages that differ only in numbers. */
static bool fail_alike(const Trial *one, const Trial *other) {
  for (const char *a = one->failure, *b = other->failure;; a++, b++) {
    a = skip_number(one->failure, a);
    b = skip_number(other->failure, b);
    if (*a != *b) return false;
    if (*a == '\0') return one->status == other->status;
  }
}

/* Runs the first `count` departures of the proposal. If that fails in the right way, those that the
 * run has met are the best from now on. */
static bool try_proposal(Shrinker *shrinker, size_t count) {
  char *text = must_stop(shrinker) ? NULL : departures_format(shrinker->proposal, count);
  Trial *trial = shrinker->trial;
  bool fails = text != NULL && trial_run(trial, shrinker->subject, text, shrinker->patience) &&
               fail_alike(trial, shrinker->best) && trial->log.count <= count;
  free(text);
  if (!fails) return false;
  shrinker->trial = shrinker->best;
  shrinker->best = trial;
  return true;
}

/* Proposes the best without the departures from `first` up to `end`, and returns their count. */
static size_t propose_without(Shrinker *shrinker, size_t first, size_t end) {
  const Departure *best = shrinker->best->log.departures;
  size_t rest = count_of(shrinker) - end;
  memcpy(shrinker->proposal, best, first * sizeof *best);
  memcpy(shrinker->proposal + first, best + end, rest * sizeof *best);
  return first + rest;
}

/* Leaves out each kind as a whole, since a fault of the network seldom needs an order of tasks. */
static void drop_kinds(Shrinker *shrinker) {
  static const unsigned groups[] = {1U << CHOICE_HOLD | 1U << CHOICE_LATER | 1U << CHOICE_FIRST,
                                    1U << CHOICE_LATENESS, 1U << CHOICE_SPLIT,
                                    1U << CHOICE_LATENCY | 1U << CHOICE_LINK_LATENCY};
  for (size_t group = 0; group < sizeof groups / sizeof *groups; group++) {
    size_t kept = 0;
    for (size_t index = 0; index < count_of(shrinker); index++) {
      Departure each = departure_at(shrinker, index);
      if (!(groups[group] & 1U << each.kind)) shrinker->proposal[kept++] = each;
    }
    if (kept < count_of(shrinker)) try_proposal(shrinker, kept);
  }
}

/* Leaves out ever shorter stretches, the latest first. */
static void drop_stretches(Shrinker *shrinker) {
  for (size_t length = count_of(shrinker); length > 1;) {
    length = (length + 1) / 2;
    for (size_t end = count_of(shrinker); end > 0 && !must_stop(shrinker);) {
      size_t first = end > length ? end - length : 0;
      try_proposal(shrinker, propose_without(shrinker, first, end));
      end = first < count_of(shrinker) ? first : count_of(shrinker);
    }
  }
}

static bool is_of_order(Departure departure) { return departure.kind >= CHOICE_HOLD; }

static bool is_time(Departure departure) {
  ChoiceKind kind = departure.kind;
  return kind == CHOICE_LATENCY || kind == CHOICE_LINK_LATENCY || kind == CHOICE_LATENESS;
}

static Departure as_hold(Departure departure, uint64_t length) {
  return (Departure){CHOICE_HOLD, departure.key, length};
}

/* A run cuts the value down to what the choice allows. */
static Departure at_most(Departure departure) {
  if (is_of_order(departure)) return as_hold(departure, LONGEST_HOLD);
  return (Departure){departure.kind, departure.key, UINT64_MAX};
}

static bool try_alone(Shrinker *shrinker, Departure departure) {
  shrinker->proposal[0] = departure;
  return try_proposal(shrinker, 1);
}

/* One long delay often does the work of many short ones. */
static bool keep_one(Shrinker *shrinker) {
  for (size_t index = 0; index < count_of(shrinker) && index < 4 * FEW; index++) {
    Departure each = departure_at(shrinker, index);
    if (try_alone(shrinker, each) || try_alone(shrinker, at_most(each))) return true;
  }
  return false;
}

/* Delays add up and cancel out, so one can often go if another takes over its length. */
static bool merge(Shrinker *shrinker, size_t dropped, size_t changed) {
  Departure gone = departure_at(shrinker, dropped), kept = departure_at(shrinker, changed);
  if (is_of_order(gone) != is_of_order(kept)) return false;
  if (is_of_order(gone) && gone.kind != CHOICE_HOLD) gone = as_hold(gone, 1);
  if (is_of_order(kept) && kept.kind != CHOICE_HOLD) kept = as_hold(kept, 0);
  if (gone.kind != kept.kind) return false;
  uint64_t values[] = {kept.value + gone.value,
                       kept.value > gone.value ? kept.value - gone.value : 0, at_most(kept).value};
  for (size_t index = 0; index < sizeof values / sizeof *values; index++) {
    size_t count = propose_without(shrinker, dropped, dropped + 1);
    kept.value = values[index];
    shrinker->proposal[changed - (changed > dropped)] = kept;
    if (kept.value != 0 && try_proposal(shrinker, count)) return true;
  }
  return false;
}

/* Among many departures, only those that are near each other are tried. */
static bool merge_any_pair(Shrinker *shrinker) {
  size_t count = count_of(shrinker), reach = count <= FEW ? count : 3;
  for (size_t distance = 1; distance < reach; distance++)
    for (size_t first = 0; first + distance < count && !must_stop(shrinker); first++)
      if (merge(shrinker, first + distance, first) || merge(shrinker, first, first + distance))
        return true;
  return false;
}

/* For a race with a narrow window, which only a hold of just the right length meets. */
static bool find_single_hold(Shrinker *shrinker) {
  size_t count = count_of(shrinker) < FEW ? count_of(shrinker) : FEW;
  uint64_t longest = 1;
  for (size_t index = 0; index < count_of(shrinker); index++) {
    Departure each = departure_at(shrinker, index);
    if (is_of_order(each)) longest += each.value;
  }
  for (uint64_t length = 1; length <= longest && length <= LONGEST_SINGLE_HOLD; length++) {
    for (size_t index = 0; index < count; index++) {
      Departure each = departure_at(shrinker, index);
      if (is_of_order(each) && try_alone(shrinker, as_hold(each, length))) return true;
    }
  }
  return false;
}

/* Bisects for the least value that still fails, to two or three digits. */
static void lessen(Shrinker *shrinker, size_t index) {
  Departure original = departure_at(shrinker, index);
  size_t count = count_of(shrinker);
  for (uint64_t passes = 0, fails = original.value;;) {
    uint64_t unit = is_time(original) ? SHORTEST_TIME : 1;
    while (fails / unit >= 1000 || (!is_of_order(original) && fails / unit >= 200)) unit *= 10;
    uint64_t middle = (passes + (fails - passes) / 2) / unit * unit;
    if (middle <= passes) return;
    propose_without(shrinker, 0, 0);
    shrinker->proposal[index].value = middle;
    *(try_proposal(shrinker, count) ? &fails : &passes) = middle;
    if (count_of(shrinker) != count || departure_at(shrinker, index).key != original.key) return;
  }
}

static void search(Shrinker *shrinker) {
  drop_kinds(shrinker);
  if (count_of(shrinker) > 1) keep_one(shrinker);
  for (size_t before = SIZE_MAX; count_of(shrinker) < before && count_of(shrinker) > 1;) {
    before = count_of(shrinker);
    drop_stretches(shrinker);
    if (count_of(shrinker) < before || keep_one(shrinker)) continue;
    if (!merge_any_pair(shrinker)) find_single_hold(shrinker);
  }
  for (size_t index = 0; index < count_of(shrinker) && index < STORY_LINES; index++)
    lessen(shrinker, index);
}

static void tell(const Shrinker *shrinker, Shrunk *result) {
  const Trial *best = shrinker->best;
  size_t count = best->log.count, size = sizeof result->story;
  char *text = count <= STORY_LINES ? departures_format(best->log.departures, count) : NULL;
  if (text == NULL) {
    text_append(result->story, size, "shrinking gave up at %zu departures from the plain run",
                count);
    return;
  }
  text_append(result->choices, sizeof result->choices, "%s", text);
  free(text);
  if (count == 0) {
    text_append(result->story, size,
                "it fails in the same way with no departure from the plain run");
    return;
  }
  text_append(result->story, size, "it takes %zu departure%s from the plain run:", count,
              count == 1 ? "" : "s");
  for (size_t index = 0; index < count; index++)
    text_append(result->story, size, "\n  %zu. %s", index + 1, best->log.story[index]);
  if (best->failure[0] != '\0') text_append(result->story, size, "\n  and then: %s", best->failure);
}

/* Runs the seed again for its log, and then that log, to be sure that it is all there is to it. */
static void shrink_with(Shrinker *shrinker, Shrunk *result) {
  Nanoseconds start = clock_real();
  shrinker->deadline = start + TIME_LIMIT;
  const char *obstacle = "it did not fail in the same way again";
  if (!trial_run(shrinker->best, shrinker->subject, ALL_CHOICES, TIME_LIMIT / 2)) {
    obstacle = "it did not end in time when it was run again";
  } else if (count_of(shrinker) == 0) {
    return;
  } else if (shrinker->best->status != 0) {
    shrinker->patience = LEAST_PATIENCE + 5 * (clock_real() - start);
    if (shrinker->patience > TIME_LIMIT / 2) shrinker->patience = TIME_LIMIT / 2;
    if (try_proposal(shrinker, 0) || try_proposal(shrinker, propose_without(shrinker, 0, 0))) {
      search(shrinker);
      tell(shrinker, result);
      return;
    }
    if (count_of(shrinker) == LOG_CAPACITY || must_stop(shrinker)) obstacle = "it is too long";
  }
  text_append(result->story, sizeof result->story, "the run could not be shrunk: %s", obstacle);
}

void shrink(Subject *subject, Shrunk *result) {
  result->story[0] = result->choices[0] = '\0';
  Shrinker shrinker = {.subject = subject,
                       .trial = trial_new(),
                       .best = trial_new(),
                       .proposal = calloc(LOG_CAPACITY, sizeof(Departure))};
  if (shrinker.trial != NULL && shrinker.best != NULL && shrinker.proposal != NULL)
    shrink_with(&shrinker, result);
  trial_free(shrinker.trial);
  trial_free(shrinker.best);
  free(shrinker.proposal);
}

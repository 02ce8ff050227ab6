/* What a seeded run remembers in order to choose. Only choices.c, strategy.c and ready.c see it. */
#ifndef LULL_RUNTIME_SCHEDULER_CHOOSER_H
#define LULL_RUNTIME_SCHEDULER_CHOOSER_H

#include "runtime/base/address_map.h"
#include "runtime/scheduler/departures.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/loop.h"

typedef enum Strategy {
  STRATEGY_SHUFFLE,    /* each batch in any order */
  STRATEGY_PRIORITIES, /* only the ready task of the highest priority runs; priorities change */
  STRATEGY_DELAYS,     /* some tasks are now and then held back, for a while that is drawn */
  STRATEGY_REPLAY      /* the departures of a list */
} Strategy;

/* What is known of one task. */
typedef struct History {
  uint64_t identity; /* from that of its parent, and its place among the parent's children */
  uint64_t children, steps, draws[CHOICE_HOLD];
  /* Of its next step. */
  uint64_t held, hold;    /* the batches that it has sat out, and is to */
  Nanoseconds held_since; /* in virtual time */
  size_t log_place;       /* of that hold */
  /* For the strategies. */
  int64_t priority;
  uint64_t demotion_step;
  bool is_delayed;
} History;

/* A task in the batch that is being arranged. */
typedef struct Candidate {
  Task *task;
  History *history;
  size_t place; /* in the queue */
  int64_t rank; /* the lowest runs first, and equals keep their places */
  bool is_held;
} Candidate;

typedef struct Chooser {
  Instrument instrument;
  Strategy strategy;
  uint64_t random;
  ChoiceLog *log; /* or NULL */
  Departure *given;
  size_t given_count;

  uint64_t hold_budget; /* the batches that all tasks together may still sit out */
  uint64_t longest_hold, delay_odds;
  int64_t lowest_priority;
  bool shuffles;

  /* A task that takes the address of an ended one takes over its History too. */
  AddressMap places; /* in `histories`, from 1 */
  History *histories;
  size_t history_count, history_capacity;
  History outside; /* for what happens outside any task, and for when memory ran out */
  Candidate *candidates;
  size_t candidate_capacity;
} Chooser;

/* The new one is zeroed, and so shuffles. May raise. */
Chooser *chooser_attach(lua_State *L, Loop *loop);

/* Of a run that has a seed. */
Chooser *chooser_of(const Loop *loop);

History *chooser_history(Chooser *chooser, const Task *task);

/* From 0 to `bound` - 1. */
static inline uint64_t chooser_draw(Chooser *chooser, uint64_t bound) {
  return random_next(&chooser->random) % bound;
}

static inline uint64_t history_key(const History *history, uint64_t count) {
  uint64_t state = history->identity + count;
  return random_next(&state) >> (64 - KEY_BITS);
}

/* Puts a departure in the log, if there is one, and returns its place there. */
size_t chooser_log(Chooser *chooser, ChoiceKind kind, uint64_t key, uint64_t value);

/* The emptied line of the story for that place, of STORY_WIDTH bytes; or NULL if it is not told. */
char *chooser_begin_line(const Chooser *chooser, size_t place);

/* Tells the departure at that place: `other` ran before `task`, which has sat out `held` batches.
 */
void chooser_tell_order(Chooser *chooser, size_t place, const Task *other, const Task *task,
                        uint64_t held);

#endif

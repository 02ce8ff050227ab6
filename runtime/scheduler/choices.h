/* Choices: every decision that a simulated run leaves to its seed is drawn here. A choice is a
 * whole number, and 0 is what the run does without a seed. So a run is told in full by its choices
 * that are not 0. */
#ifndef LULL_RUNTIME_SCHEDULER_CHOICES_H
#define LULL_RUNTIME_SCHEDULER_CHOICES_H

#include "runtime/scheduler/loop.h"

typedef enum ChoiceKind {
  CHOICE_LATENCY,      /* nanoseconds on a link that the program has not set: seldom large */
  CHOICE_LINK_LATENCY, /* nanoseconds above the least of the range that it has set: any alike */
  CHOICE_SPLIT,        /* how many of the bytes that have arrived a read leaves for the next */
  CHOICE_LOSS,         /* 1 if a packet meets the other fate than without a seed */
  CHOICE_LATENESS      /* nanoseconds by which a timer is late */
} ChoiceKind;

typedef struct Choice Choice;

/* Appends to `text` what a value other than 0 means: "the reply from bank took 1.20 s". */
typedef void ChoiceWords(const Choice *choice, uint64_t value, char *text, size_t size);

/* It and its subject need last only for the call of choices_draw. */
struct Choice {
  ChoiceKind kind;
  uint64_t most; /* any value from 0 to this is valid */
  double chance; /* for CHOICE_LOSS: how likely 1 is */
  ChoiceWords *describe;
  const void *subject; /* for `describe` */
};

/* Gives 0 unless the run is simulated and has a seed. It is called in tasks and in callbacks, so it
 * never raises or allocates in Lua. */
uint64_t choices_draw(Loop *loop, const Choice *choice);

#endif

/* Choices: every decision that a run leaves to its seed. A choice is a whole number, and 0 is what
 * the run does without a seed. So a run is told in full by its departures (see departures.h), and
 * can be given a list of them in place of those that its seed would draw. */
#ifndef LULL_RUNTIME_SCHEDULER_CHOICES_H
#define LULL_RUNTIME_SCHEDULER_CHOICES_H

#include "runtime/scheduler/departures.h"
#include "runtime/scheduler/loop.h"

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

/* For a run that has just started, and has a seed. `text` is a valid list, ALL_CHOICES, or NULL.
 * With NULL, a run that is not simulated only shuffles each batch. May raise. */
void choices_attach(lua_State *L, Loop *loop, const char *text);

/* Whether, outside a simulation, ALL_CHOICES makes any difference to this seed. */
bool choices_go_beyond_shuffle(lua_Integer seed);

/* From now on, the runs of this thread write to `log`. */
void choices_log_to(ChoiceLog *log);

#endif

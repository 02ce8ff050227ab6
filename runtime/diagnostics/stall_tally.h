/* The samples of one stall, with their weights added up by place, in bounded room. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_TALLY_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_TALLY_H

#include "runtime/diagnostics/stall_sample.h"

#define TALLY_PLACES 12

/* It is empty if `count` is 0. */
typedef struct StallTally {
  int count;
  StallSample places[TALLY_PLACES];
} StallTally;

/* Samples of Lua code count as one place if they lie in one function. Different calls on one line
 * count as different places. */
void stall_tally_add(StallTally *tally, const StallSample *sample);

/* The place with the most weight, or NULL. */
const StallSample *stall_tally_heaviest(const StallTally *tally);

#endif

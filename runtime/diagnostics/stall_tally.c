#include "runtime/diagnostics/stall_tally.h"

#include <string.h>

static bool count_as_one(const StallSample *one, const StallSample *other) {
  if (one->kind != other->kind || strcmp(one->culprit, other->culprit) != 0) return false;
  if (one->kind != SAMPLE_LUA) return stall_sample_is_same_place(one, other);
  return one->site.function_line == other->site.function_line &&
         strcmp(one->site.chunk, other->site.chunk) == 0;
}

/* In a full tally a new place takes over from the lightest, and inherits its weight. That way a
 * place that keeps coming back is never pushed out by a crowd of others. */
void stall_tally_add(StallTally *tally, const StallSample *sample) {
  StallSample *lightest = tally->places;
  for (StallSample *place = tally->places; place < tally->places + tally->count; place++) {
    if (count_as_one(place, sample)) {
      place->weight = nanoseconds_add(place->weight, sample->weight);
      return;
    }
    if (place->weight < lightest->weight) lightest = place;
  }
  if (tally->count < TALLY_PLACES) {
    tally->places[tally->count++] = *sample;
    return;
  }
  Nanoseconds inherited = lightest->weight;
  *lightest = *sample;
  lightest->weight = nanoseconds_add(inherited, sample->weight);
}

const StallSample *stall_tally_heaviest(const StallTally *tally) {
  const StallSample *heaviest = NULL;
  for (const StallSample *place = tally->places; place < tally->places + tally->count; place++)
    if (heaviest == NULL || place->weight > heaviest->weight) heaviest = place;
  return heaviest;
}

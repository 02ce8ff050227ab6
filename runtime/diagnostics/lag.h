/* How late due work has run over the last minute of the loop's clock, in bounded memory. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_LAG_H
#define LULL_RUNTIME_DIAGNOSTICS_LAG_H

#include "runtime/scheduler/clock.h"

#define LAG_WINDOW_SECONDS 60

/* Zeroed, it is empty. */
typedef struct Lag {
  struct LagSecond *seconds[LAG_WINDOW_SECONDS + 1]; /* a ring; each is made when first needed */
  Nanoseconds last;
} Lag;

/* `last` and `max` are exact. A percentile is at most 1/16 too high, in whole microseconds. */
typedef struct LagSummary {
  Nanoseconds last, max, p50, p99;
} LagSummary;

/* If memory runs out, the sample is dropped. */
void lag_record(Lag *lag, Nanoseconds now, Nanoseconds lateness);

/* All zero if there is no sample. */
LagSummary lag_summarize(const Lag *lag, Nanoseconds now);

void lag_free(Lag *lag);

#endif

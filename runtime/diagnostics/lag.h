/* How late due work has run over the last minute of the loop's clock, in bounded memory. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_LAG_H
#define LULL_RUNTIME_DIAGNOSTICS_LAG_H

#include "runtime/scheduler/loop.h"

/* `last` and `max` are exact. A percentile is at most 1/16 too high, in whole microseconds. */
typedef struct LagSummary {
  Nanoseconds last, max, p50, p99;
} LagSummary;

void lag_attach(lua_State *L, Loop *loop);

/* Adds a sample that no timer or batch shows. If memory runs out, it is dropped. */
void lag_record(Loop *loop, Nanoseconds lateness);

/* All zero if there is no sample, as outside a run. */
LagSummary lag_summarize(const Loop *loop);

#endif

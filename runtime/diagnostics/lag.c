#include "runtime/diagnostics/lag.h"

#include <stdlib.h>

/* A histogram of microseconds, with STEPS buckets for each doubling, up to about 19 hours. */
enum { STEP_BITS = 4, STEPS = 1 << STEP_BITS, BUCKETS = 33 * STEPS };
enum { SECONDS = LAG_WINDOW_SECONDS + 1, MICROSECOND = 1000 };

typedef struct LagSecond {
  int64_t number;
  Nanoseconds max;
  uint32_t counts[BUCKETS];
} LagSecond;

static int bucket_of(Nanoseconds lateness) {
  uint64_t value = (uint64_t)lateness / MICROSECOND;
  if (value < STEPS) return (int)value;
  int shift = 63 - __builtin_clzll(value) - STEP_BITS;
  int bucket = shift * STEPS + (int)(value >> shift);
  return bucket < BUCKETS ? bucket : BUCKETS - 1;
}

static Nanoseconds top_of(int bucket) {
  if (bucket == BUCKETS - 1) return NEVER;
  int shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
  return (((Nanoseconds)(bucket - shift * STEPS + 1) << shift) - 1) * MICROSECOND;
}

void lag_record(Lag *lag, Nanoseconds now, Nanoseconds lateness) {
  int64_t number = now / SECOND;
  LagSecond *second = lag->seconds[number % SECONDS];
  if (second == NULL) second = lag->seconds[number % SECONDS] = calloc(1, sizeof *second);
  if (second == NULL) return;
  if (second->number != number) *second = (LagSecond){.number = number};
  second->counts[bucket_of(lateness)]++;
  if (lateness > second->max) second->max = lateness;
  lag->last = lateness;
}

static Nanoseconds percentile(const uint64_t *counts, uint64_t total, int percent,
                              Nanoseconds max) {
  uint64_t rank = (total * (uint64_t)percent + 99) / 100;
  int bucket = 0;
  for (uint64_t seen = counts[0]; seen < rank; seen += counts[bucket]) bucket++;
  return top_of(bucket) < max ? top_of(bucket) : max;
}

LagSummary lag_summarize(const Lag *lag, Nanoseconds now) {
  uint64_t counts[BUCKETS] = {0}, total = 0;
  Nanoseconds max = 0;
  for (int index = 0; index < SECONDS; index++) {
    const LagSecond *second = lag->seconds[index];
    if (second == NULL || second->number < now / SECOND - LAG_WINDOW_SECONDS) continue;
    for (int bucket = 0; bucket < BUCKETS; bucket++) counts[bucket] += second->counts[bucket];
    if (second->max > max) max = second->max;
  }
  for (int bucket = 0; bucket < BUCKETS; bucket++) total += counts[bucket];
  if (total == 0) return (LagSummary){0};
  return (LagSummary){lag->last, max, percentile(counts, total, 50, max),
                      percentile(counts, total, 99, max)};
}

void lag_free(Lag *lag) {
  for (int index = 0; index < SECONDS; index++) free(lag->seconds[index]);
}

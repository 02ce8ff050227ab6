#include "runtime/diagnostics/lag.h"

#include <stdlib.h>

#include "runtime/scheduler/instrument.h"

#define LAG_WINDOW_SECONDS 60

/* Timing a batch costs a reading of the clock, so of those with no timer due, only some are timed.
 */
#define BATCH_SAMPLE_PERIOD (10 * MILLISECOND)

/* A histogram of microseconds, with STEPS buckets for each doubling, up to about 19 hours. */
enum { STEP_BITS = 4, STEPS = 1 << STEP_BITS, BUCKETS = 33 * STEPS };
enum { SECONDS = LAG_WINDOW_SECONDS + 1, MICROSECOND = 1000 };

typedef struct LagSecond {
  int64_t number;
  Nanoseconds max;
  uint32_t counts[BUCKETS];
} LagSecond;

typedef struct Lag {
  Instrument instrument;
  LagSecond *seconds[SECONDS]; /* a ring; each is made when first needed */
  Nanoseconds last;
  bool is_timing_batch;
  Nanoseconds batch_due; /* of the latest batch that was timed */
} Lag;

static const InstrumentKind lag_kind;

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

static void record(Lag *lag, Nanoseconds now, Nanoseconds lateness) {
  int64_t number = now / SECOND;
  LagSecond *second = lag->seconds[number % SECONDS];
  if (second == NULL) second = lag->seconds[number % SECONDS] = calloc(1, sizeof *second);
  if (second == NULL) return;
  if (second->number != number) *second = (LagSecond){.number = number};
  second->counts[bucket_of(lateness)]++;
  if (lateness > second->max) second->max = lateness;
  lag->last = lateness;
}

void lag_record(Loop *loop, Nanoseconds lateness) {
  record(instrument_find(loop, &lag_kind), loop_now(loop), lateness);
}

static Nanoseconds percentile(const uint64_t *counts, uint64_t total, int percent,
                              Nanoseconds max) {
  uint64_t rank = (total * (uint64_t)percent + 99) / 100;
  int bucket = 0;
  for (uint64_t seen = counts[0]; seen < rank; seen += counts[bucket]) bucket++;
  return top_of(bucket) < max ? top_of(bucket) : max;
}

LagSummary lag_summarize(const Loop *loop) {
  const Lag *lag = instrument_find(loop, &lag_kind);
  if (lag == NULL) return (LagSummary){0};
  uint64_t counts[BUCKETS] = {0}, total = 0;
  Nanoseconds now = loop_now(loop), max = 0;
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

/* A batch gives a sample as it begins, if a timer is due, and another before its last step, which
 * has waited for all the others. */
static void on_turn(Instrument *instrument, Task *none) {
  (void)none;
  Lag *lag = (Lag *)instrument;
  Loop *loop = instrument->loop;
  Nanoseconds now = loop->turn_time, deadline = timers_next_deadline(&loop->timers);
  lag->is_timing_batch = deadline <= now || now - lag->batch_due >= BATCH_SAMPLE_PERIOD;
  if (!lag->is_timing_batch) return;
  if (deadline <= now) record(lag, now, now - deadline);
  lag->batch_due = deadline <= now ? deadline : now;
}

static void on_last_step(Instrument *instrument, Task *none) {
  (void)none;
  Lag *lag = (Lag *)instrument;
  if (!lag->is_timing_batch) return;
  Nanoseconds now = loop_now(instrument->loop);
  record(lag, now, now - lag->batch_due);
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  for (int index = 0; index < SECONDS; index++) free(((Lag *)instrument)->seconds[index]);
}

static const InstrumentKind lag_kind = {
    sizeof(Lag),
    {[EVENT_TURN] = on_turn, [EVENT_LAST_STEP] = on_last_step, [EVENT_STOP] = on_stop}};

void lag_attach(lua_State *L, Loop *loop) { instrument_attach(L, loop, &lag_kind); }

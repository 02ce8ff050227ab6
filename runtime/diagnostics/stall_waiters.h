/* Who is kept waiting while the loop is held. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_WAITERS_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_WAITERS_H

#include "runtime/diagnostics/stall_sample.h"

/* A set of waiters is any of these together. */
enum { WAITER_READY = 1, WAITER_TIMER = 2, WAITER_IO = 4, WAITER_JOB = 8 };

typedef struct WaiterNames {
  char text[400];
} WaiterNames;

/* Who would be waiting at `time` on the loop's clock. `was_polled` says whether libuv was polled
 * before the present batch. From any thread. */
int waiters_find(Loop *loop, Nanoseconds time, bool was_polled);

/* The same, and more exact, for the loop's thread alone. Takes time in proportion to the number of
 * open descriptors. */
int waiters_find_all(Loop *loop, Nanoseconds time);

/* Says what kinds of waiter there are. From any thread. */
WaiterNames waiters_describe(int waiters);

/* These two may run finalizers, and never raise. The first names the waiters as they are at `time`,
 * and takes time in proportion to the number of tasks. `culprit` may be NULL. */
WaiterNames waiters_name(Loop *loop, const Task *culprit, int waiters, Nanoseconds time);
void stall_sample_name_task(StallSample *sample, const Task *task);

#endif

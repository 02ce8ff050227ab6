/* The unit of the trace and the timeline: a stretch of time in which one task did one thing. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_SPAN_H
#define LULL_RUNTIME_DIAGNOSTICS_SPAN_H

#include "runtime/scheduler/task.h"

typedef enum Phase {
  PHASE_WAITING,
  PHASE_READY, /* it could have run, but others did */
  PHASE_RUNNING,
  PHASE_BLOCKING, /* a step that took longer than the `slow` option allows */
  PHASE_COUNT
} Phase;

typedef struct Span {
  const Task *task;
  Phase phase;
  Nanoseconds start, end;
} Span;

#endif

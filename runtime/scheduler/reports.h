/* Reports: what lull says about a fault of the program that no error brings to a catcher. A report
 * goes to the loop's sink if that takes it, and else to stderr. Either way it fails a strict run.
 *
 * These are for the loop's thread. Another thread has only `report`, which writes to stderr. */
#ifndef LULL_RUNTIME_SCHEDULER_REPORTS_H
#define LULL_RUNTIME_SCHEDULER_REPORTS_H

#include "runtime/scheduler/loop.h"

typedef enum ReportKind {
  REPORT_FAILURE,
  REPORT_STALL,
  REPORT_STUCK,
  REPORT_DEADLOCK,
  REPORT_WARNING
} ReportKind;

/* For the `strict` of LoopOptions, which has a bit for each kind. */
#define EVERY_REPORT ((1U << (REPORT_WARNING + 1)) - 1)

/* All but `kind` may be left zero. */
typedef struct Report {
  ReportKind kind;
  const Task *task; /* a live one, or one that is ending */
  int failure;      /* a positive index on the stack of `L`: see failure.h */
  const char *file;
  int line;
  Nanoseconds duration;
} Report;

/* Sends a report whose text is formatted as by printf. `L` may be NULL if it has no failure. Never
 * raises, but may run finalizers: so hold no lock, and do not call it from a callback. */
void reports_send(lua_State *L, Loop *loop, const Report *details, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* `sink` may be NULL. It returns whether it has taken the report, and must not raise. */
static inline void reports_set_sink(Loop *loop, ReportSink *sink) { loop->reports.sink = sink; }

/* The same for a sink that is asked first, and takes the reports that are not about the program,
 * but about code that was typed at its console. Those do not fail a strict run. */
static inline void reports_set_redirect(Loop *loop, ReportSink *redirect) {
  loop->reports.redirect = redirect;
}

/* Makes the rest of the present run strict about these kinds too. */
static inline void reports_make_fatal(Loop *loop, unsigned kinds) { loop->options.strict |= kinds; }

/* Whether the present or last run is strict about this kind. */
static inline bool reports_are_fatal(const Loop *loop, ReportKind kind) {
  return (loop->options.strict & 1U << kind) != 0;
}

/* How many reports that run was strict about; and the first line of the first. */
static inline uint64_t reports_count_fatal(const Loop *loop) { return loop->reports.fatal_count; }
static inline const char *reports_first_fatal(const Loop *loop) {
  return loop->reports.first_fatal;
}

#endif

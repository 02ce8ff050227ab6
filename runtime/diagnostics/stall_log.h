/* The text of the stall report, and the count of each place's repeats. One thread at a time. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_LOG_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_LOG_H

#include "runtime/diagnostics/stall_waiters.h"

/* Zeroed, it is empty. */
typedef struct StallLog {
  struct PlaceRecord *first;
  size_t count;
  Nanoseconds longest_unplaced; /* of the stalls that were announced with only their task */
} StallLog;

/* How much was said of a stall while it lasted. */
typedef enum Told { TOLD_NOTHING, TOLD_TASK, TOLD_SITE, TOLD_ALL } Told;

typedef struct StallFacts {
  const StallSample *sample;
  bool is_of_short_steps; /* they add up to the duration, and the sample is of the heaviest */
  Nanoseconds duration;
  WaiterNames waiters;
} StallFacts;

/* A report that is ready to be sent. */
typedef struct StallReport {
  char text[1800]; /* empty if there is nothing to say */
  Site site;
  Nanoseconds duration;
  bool blames_task;
} StallReport;

/* Writes of a stall that goes on to stderr, and returns true; but not of one that may be a mere
 * repeat. `told` is how much the facts tell. From any thread. */
bool stall_log_announce(StallLog *log, const StallFacts *facts, Told told);

/* Counts a stall that has ended. If there is anything new about it, that is added to `report`. */
void stall_log_add(StallLog *log, const StallFacts *facts, Told told, StallReport *report);

/* Whether a stall at this place would only be counted. */
bool stall_log_knows(const StallLog *log, const StallSample *sample);

/* Empties the log up to the next place that has repeated, and makes a report of its count. Returns
 * false once the log is empty. */
bool stall_log_take_repeats(StallLog *log, StallReport *report);

/* Sends the report, if it has any text. `task` may be NULL. May run finalizers. */
void stall_report_send(Loop *loop, const StallReport *report, const Task *task);

#endif

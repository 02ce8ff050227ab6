/* The text of the blocking report, and the count of each line's repeats. One thread at a time. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_LOG_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_LOG_H

#include "runtime/diagnostics/stall_sample.h"

/* Zeroed, it is empty. */
typedef struct StallLog {
  struct SiteRecord *first;
  size_t count;
  Nanoseconds longest_unplaced; /* of the stalls that were announced without a line */
} StallLog;

/* How much was said of a stall while it lasted. */
typedef enum Told { TOLD_NOTHING, TOLD_TASK, TOLD_SITE, TOLD_ALL } Told;

/* Reports a stall that goes on, and returns true; but not one that may be a mere repeat. */
bool stall_log_announce(StallLog *log, const StallSample *sample, Nanoseconds duration);

/* Counts a stall that has ended, and reports what is new about it. */
void stall_log_add(StallLog *log, const StallSample *sample, Nanoseconds duration, Told told);

/* Whether a stall at this site would only be counted. */
bool stall_log_knows(const StallLog *log, const Site *site);

/* Reports the counts of repeats, and empties the log. */
void stall_log_close(StallLog *log);

#endif

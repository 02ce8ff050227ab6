/* A chart of what each task did when, in memory that does not grow with the run. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_TIMELINE_H
#define LULL_RUNTIME_DIAGNOSTICS_TIMELINE_H

#include "runtime/diagnostics/span.h"

typedef struct Timeline Timeline;

/* NULL if memory ran out. */
Timeline *timeline_create(void);
void timeline_free(Timeline *timeline);

/* The first tasks of a run may have a row each, and so may the first few others that block. This
 * says whether `task` should now be given one. The rest share a row. */
bool timeline_wants_row(const Timeline *timeline, const Task *task, bool has_blocked);
void timeline_add_row(Timeline *timeline, const Task *task, const char *name, size_t size);

void timeline_add_span(Timeline *timeline, const Span *span);

/* Prints the chart of a run that had so many tasks. */
void timeline_print(Timeline *timeline, uint64_t tasks);

#endif

/* A file of Chrome's trace events, written as the run goes. Each task is one of its threads.
 *
 * A regular file is whole JSON after every write, so it outlives even a killed process. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_TRACE_H
#define LULL_RUNTIME_DIAGNOSTICS_TRACE_H

#include "runtime/diagnostics/span.h"

typedef struct Trace Trace;

/* NULL on failure, with errno set. A later failure is reported once, and ends the writing. */
Trace *trace_open(const char *path);
void trace_close(Trace *trace);

void trace_name_task(Trace *trace, const Task *task, const char *name, size_t size);

/* For a wait, the task must not have resumed yet. */
void trace_add_span(Trace *trace, const Span *span);

/* A point in the task's life. */
void trace_add_instant(Trace *trace, const Task *task, const char *name, Nanoseconds time);

/* Writes what is buffered, unless the last write is less than `patience` of real time ago. */
void trace_flush(Trace *trace, Nanoseconds patience);

#endif

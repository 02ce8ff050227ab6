/* Draws a timeline as text, to fit the terminal. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_CHART_H
#define LULL_RUNTIME_DIAGNOSTICS_CHART_H

#include "runtime/diagnostics/timeline.h"

/* Prints the chart of a run that had so many tasks. */
void chart_print(Timeline *timeline, uint64_t tasks);

#endif

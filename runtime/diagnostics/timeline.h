/* What each task did when, in memory that does not grow with the run. chart.h draws it. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_TIMELINE_H
#define LULL_RUNTIME_DIAGNOSTICS_TIMELINE_H

#include "runtime/diagnostics/span.h"

typedef struct Timeline Timeline;

enum {
  FIRST_ROWS = 40, /* for the tasks with the lowest numbers */
  LATE_ROWS = 10,  /* for later tasks that block */
  SHARED_ROW = FIRST_ROWS + LATE_ROWS,
  CELLS = 1024,
  NAME_SIZE = 128
};

/* A slice of the run. What is too brief to fill a column of the chart is marked as well. */
typedef struct Cell {
  double time[PHASE_COUNT];
  bool has_step, has_middle_of_block;
} Cell;

typedef struct Lane {
  uint32_t number; /* of its task; 0 if it has none */
  char name[NAME_SIZE];
  bool has_namesake;
  Nanoseconds total[PHASE_COUNT];
  Cell cells[CELLS];
} Lane;

struct Timeline {
  int shift; /* a cell is 2^shift nanoseconds, and doubles whenever the run outgrows them */
  int late_rows;
  Nanoseconds end; /* of the last span */
  Lane lanes[SHARED_ROW + 1];
};

static inline Cell cell_merge(const Cell *cells, int count) {
  Cell sum = {0};
  for (const Cell *cell = cells; cell < cells + count; cell++) {
    for (int phase = 0; phase < PHASE_COUNT; phase++) sum.time[phase] += cell->time[phase];
    sum.has_step |= cell->has_step;
    sum.has_middle_of_block |= cell->has_middle_of_block;
  }
  return sum;
}

/* NULL if memory ran out. */
Timeline *timeline_create(void);
void timeline_free(Timeline *timeline);

/* The first tasks of a run may have a row each, and so may the first few others that block. This
 * says whether `task` should now be given one. The rest share a row. */
bool timeline_wants_row(const Timeline *timeline, const Task *task, bool has_blocked);
void timeline_add_row(Timeline *timeline, const Task *task, const char *name, size_t size);

void timeline_add_span(Timeline *timeline, const Span *span);

#endif

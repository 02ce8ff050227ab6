/* What timeline.c gathers, and chart.c draws. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_LANES_H
#define LULL_RUNTIME_DIAGNOSTICS_LANES_H

#include "runtime/diagnostics/timeline.h"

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

#endif

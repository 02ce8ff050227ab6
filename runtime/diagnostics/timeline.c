#include "runtime/diagnostics/timeline.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/text.h"

Timeline *timeline_create(void) { return calloc(1, sizeof(Timeline)); }

void timeline_free(Timeline *timeline) { free(timeline); }

static int row_of(const Timeline *timeline, const Task *task) {
  if (task->number - 1 < FIRST_ROWS) return (int)task->number - 1;
  for (int row = FIRST_ROWS; row < FIRST_ROWS + timeline->late_rows; row++) {
    if (timeline->lanes[row].number == task->number) return row;
  }
  return SHARED_ROW;
}

bool timeline_wants_row(const Timeline *timeline, const Task *task, bool has_blocked) {
  int row = row_of(timeline, task);
  if (row != SHARED_ROW) return timeline->lanes[row].number == 0;
  return has_blocked && timeline->late_rows < LATE_ROWS;
}

void timeline_add_row(Timeline *timeline, const Task *task, const char *name, size_t size) {
  int row = row_of(timeline, task);
  Lane *lane = &timeline->lanes[row == SHARED_ROW ? FIRST_ROWS + timeline->late_rows++ : row];
  lane->number = task->number;
  text_fit(lane->name, NAME_SIZE, NAME_SIZE, name, size);
  for (Lane *other = timeline->lanes; other < &timeline->lanes[SHARED_ROW]; other++) {
    if (other != lane && other->number != 0 && strcmp(other->name, lane->name) == 0)
      lane->has_namesake = other->has_namesake = true;
  }
}

static void make_room(Timeline *timeline, Nanoseconds time) {
  for (; time >> timeline->shift >= CELLS; timeline->shift++) {
    for (Lane *lane = timeline->lanes; lane <= &timeline->lanes[SHARED_ROW]; lane++) {
      for (size_t i = 0; i < CELLS / 2; i++) lane->cells[i] = cell_merge(&lane->cells[2 * i], 2);
      memset(&lane->cells[CELLS / 2], 0, sizeof lane->cells / 2);
    }
  }
}

void timeline_add_span(Timeline *timeline, const Span *span) {
  make_room(timeline, span->end);
  if (span->end > timeline->end) timeline->end = span->end;
  Lane *lane = &timeline->lanes[row_of(timeline, span->task)];
  int shift = timeline->shift;
  Nanoseconds duration = span->end - span->start, size = (Nanoseconds)1 << shift;
  lane->total[span->phase] = nanoseconds_add(lane->total[span->phase], duration);
  for (Nanoseconds time = span->start; time < span->end;) {
    Nanoseconds part = size - time % size;
    if (part > span->end - time) part = span->end - time;
    lane->cells[time >> shift].time[span->phase] += (double)part;
    time += part;
  }
  Cell *middle = &lane->cells[(span->start + duration / 2) >> shift];
  middle->has_step |= span->phase == PHASE_RUNNING;
  middle->has_middle_of_block |= span->phase == PHASE_BLOCKING;
}

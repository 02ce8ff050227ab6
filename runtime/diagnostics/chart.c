#include "runtime/diagnostics/chart.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "runtime/base/report.h"
#include "runtime/base/text.h"

enum {
  NUMBER_SIZE = 16,
  LEAST_NAME_COLUMNS = 3,
  LEAST_COLUMNS = 40,
  USUAL_COLUMNS = 80,
  MOST_COLUMNS = 200,
  TOTAL_COLUMNS = 12 /* for each of the two totals at the right */
};

enum { MARK_STEP = PHASE_COUNT, MARK_NOTHING };

static const struct {
  char symbol;
  const char *colour, *meaning;
} marks[] = {
    [PHASE_WAITING] = {'.', "2", "waiting"},  [PHASE_READY] = {'-', "33", "ready but held up"},
    [PHASE_RUNNING] = {'=', "32", "running"}, [PHASE_BLOCKING] = {'#', "1;31", "blocking"},
    [MARK_STEP] = {'|', "32", "ran briefly"}, [MARK_NOTHING] = {' ', "0", NULL},
};

typedef struct Chart {
  FILE *out;
  bool has_colour, has_totals;
  int columns, name_columns, bar_columns;
  int cells; /* those that the run reached */
  double cell_time;
  Nanoseconds length;
} Chart;

static int terminal_columns(void) {
  struct winsize size;
  const char *variable = getenv("COLUMNS");
  long columns = variable != NULL ? strtol(variable, NULL, 10) : 0;
  if (columns <= 0 && ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) columns = size.ws_col;
  if (columns <= 0) return USUAL_COLUMNS;
  return columns < LEAST_COLUMNS  ? LEAST_COLUMNS
         : columns > MOST_COLUMNS ? MOST_COLUMNS
                                  : (int)columns;
}

static bool terminal_wants_colour(void) {
  const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
  if (refusal != NULL && *refusal != '\0') return false;
  return isatty(STDERR_FILENO) && (terminal == NULL || strcmp(terminal, "dumb") != 0);
}

/* A column shows what took most of its time. A block always shows, and a step shows in a wait. */
static int mark_of_column(const Chart *chart, const Lane *lane, int column) {
  int first = column * chart->cells / chart->bar_columns;
  int count = (column + 1) * chart->cells / chart->bar_columns - first;
  if (count == 0) count = 1;
  Cell cell = cell_merge(&lane->cells[first], count);
  double half = count * chart->cell_time / 2, sum = 0;
  if (cell.has_middle_of_block || cell.time[PHASE_BLOCKING] > half) return PHASE_BLOCKING;
  int longest = PHASE_WAITING;
  for (int phase = 0; phase < PHASE_COUNT; phase++) {
    sum += cell.time[phase];
    if (cell.time[phase] > cell.time[longest]) longest = phase;
  }
  int mark = sum >= half ? longest : MARK_NOTHING;
  return cell.has_step && (mark == PHASE_WAITING || mark == MARK_NOTHING) ? MARK_STEP : mark;
}

static void draw_marks(const Chart *chart, int mark, int count) {
  if (chart->has_colour) (void)fprintf(chart->out, "\033[%sm", marks[mark].colour);
  for (int i = 0; i < count; i++) (void)fputc(marks[mark].symbol, chart->out);
  if (chart->has_colour) (void)fputs("\033[0m", chart->out);
}

/* Returns the count of blank columns at the end, which it leaves out. */
static int draw_bar(const Chart *chart, const Lane *lane) {
  int mark = mark_of_column(chart, lane, 0), count = 0;
  for (int column = 0; column < chart->bar_columns; column++, count++) {
    int next = mark_of_column(chart, lane, column);
    if (next == mark) continue;
    draw_marks(chart, mark, count);
    mark = next;
    count = 0;
  }
  if (mark == MARK_NOTHING) return count;
  draw_marks(chart, mark, count);
  return 0;
}

/* Being held up for under a hundredth of the run is noise. */
static void draw_totals(const Chart *chart, const Lane *lane, int blank) {
  Nanoseconds blocking = lane->total[PHASE_BLOCKING], held_up = lane->total[PHASE_READY];
  int width = blank + TOTAL_COLUMNS;
  if (blocking > 0) {
    (void)fprintf(chart->out, "%*s", width, text_of_duration(blocking).text);
    width = 0;
  }
  if (held_up > chart->length / 100 && lane->number != 0)
    (void)fprintf(chart->out, "%*s", width + TOTAL_COLUMNS, text_of_duration(held_up).text);
}

/* A default name is a path and a line, of which the end says most. Tasks of one name are told apart
 * by their numbers, as in a dump. */
static int fit_name(char *out, int columns, const Lane *lane) {
  char number[NUMBER_SIZE] = "";
  if (lane->has_namesake)
    (void)snprintf(number, sizeof number, " #%lu", (unsigned long)lane->number);
  int digits = (int)strlen(number);
  columns = columns - digits > LEAST_NAME_COLUMNS ? columns - digits : LEAST_NAME_COLUMNS;
  const char *name = lane->name;
  int width = text_fit(out, NAME_SIZE, NAME_SIZE, name, strlen(name));
  const char *slash = strrchr(name, '/');
  if (width > columns && slash != NULL && slash[1] != '\0') name = slash + 1;
  width = text_fit(out, NAME_SIZE - NUMBER_SIZE, columns, name, strlen(name));
  memcpy(out + strlen(out), number, (size_t)digits + 1);
  return width + digits;
}

static void draw_lane(const Chart *chart, const Lane *lane) {
  char name[NAME_SIZE];
  int width = fit_name(name, chart->name_columns, lane);
  (void)fprintf(chart->out, "\n%s%*s", name, chart->name_columns - width + 1, "");
  int blank = draw_bar(chart, lane);
  if (chart->has_totals) draw_totals(chart, lane, blank);
}

static void draw_axis(const Chart *chart) {
  DurationText middle = text_of_duration(chart->length / 2), end = text_of_duration(chart->length);
  int to_middle = (chart->bar_columns + (int)strlen(middle.text)) / 2;
  if (chart->bar_columns - to_middle <= (int)strlen(end.text)) middle.text[0] = '\0', to_middle = 1;
  (void)fprintf(chart->out, "\n%*s 0%*s%*s", chart->name_columns, "", to_middle - 1, middle.text,
                chart->bar_columns - to_middle, end.text);
  if (chart->has_totals)
    (void)fprintf(chart->out, "%*s%*s", TOTAL_COLUMNS, "blocking", TOTAL_COLUMNS, "held up");
}

static void draw_legend(const Chart *chart) {
  static const int order[] = {PHASE_RUNNING, MARK_STEP, PHASE_WAITING, PHASE_READY, PHASE_BLOCKING};
  int column = chart->columns;
  for (size_t i = 0; i < sizeof order / sizeof *order; i++) {
    int width = 2 + (int)strlen(marks[order[i]].meaning);
    bool fits = column + 3 + width <= chart->columns;
    (void)fputs(fits ? "   " : "\n", chart->out);
    column = fits ? column + 3 + width : width;
    draw_marks(chart, order[i], 1);
    (void)fprintf(chart->out, " %s", marks[order[i]].meaning);
  }
}

static void lay_out(Chart *chart, const Timeline *timeline) {
  chart->columns = terminal_columns();
  chart->has_colour = terminal_wants_colour();
  chart->has_totals = chart->columns >= USUAL_COLUMNS;
  for (int row = 0; row <= SHARED_ROW; row++) {
    char name[NAME_SIZE];
    int width = fit_name(name, chart->columns / 4 + 4, &timeline->lanes[row]);
    if (width > chart->name_columns) chart->name_columns = width;
  }
  if (chart->name_columns < 4) chart->name_columns = 4;
  chart->bar_columns =
      chart->columns - chart->name_columns - 1 - (chart->has_totals ? 2 * TOTAL_COLUMNS : 0);
  /* A run that took no time, as one on the virtual clock may, is drawn in the first column. */
  chart->cells =
      chart->length > 0 ? (int)(chart->length >> timeline->shift) + 1 : chart->bar_columns;
  chart->cell_time = (double)((Nanoseconds)1 << timeline->shift);
}

static void draw(Chart *chart, Timeline *timeline, uint64_t tasks) {
  Lane *shared = &timeline->lanes[SHARED_ROW];
  unsigned long long others = tasks > FIRST_ROWS ? tasks - FIRST_ROWS - timeline->late_rows : 0;
  if (others > 0) (void)snprintf(shared->name, NAME_SIZE, "%llu more", others);
  lay_out(chart, timeline);
  (void)fprintf(chart->out, "timeline of %llu task%s", (unsigned long long)tasks,
                tasks == 1 ? "" : "s");
  draw_axis(chart);
  for (const Lane *lane = timeline->lanes; lane < shared; lane++) {
    if (lane->number != 0) draw_lane(chart, lane);
  }
  if (others > 0) draw_lane(chart, shared);
  draw_legend(chart);
}

void chart_print(Timeline *timeline, uint64_t tasks) {
  char *text = NULL;
  size_t size;
  Chart chart = {.out = open_memstream(&text, &size), .length = timeline->end};
  if (chart.out != NULL) draw(&chart, timeline, tasks);
  bool is_drawn = chart.out != NULL && fclose(chart.out) == 0;
  report("%s", is_drawn ? text : "not enough memory to draw the timeline");
  free(text);
}

#include "runtime/diagnostics/stall_log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/report.h"
#include "runtime/base/text.h"
#include "runtime/scheduler/reports.h"

/* Code made by `load` has no end of lines. Past this many, a line is reported each time. */
#define MOST_RECORDS 1000

#define EXCERPT_WIDTH 100

#define APPEND(report, ...) text_append((report)->text, sizeof((report)->text), __VA_ARGS__)

/* The stalls at one place. */
typedef struct PlaceRecord {
  struct PlaceRecord *next;
  StallSample sample; /* of the first */
  uint64_t count;
  Nanoseconds total, longest;
} PlaceRecord;

static PlaceRecord *find(const StallLog *log, const StallSample *sample) {
  PlaceRecord *record = log->first;
  while (record != NULL && !stall_sample_is_same_place(&record->sample, sample))
    record = record->next;
  return record;
}

bool stall_log_knows(const StallLog *log, const StallSample *sample) {
  return find(log, sample) != NULL;
}

static PlaceRecord *enter(StallLog *log, const StallSample *sample) {
  PlaceRecord *record = log->count < MOST_RECORDS ? calloc(1, sizeof *record) : NULL;
  if (record == NULL) return NULL;
  record->sample = *sample;
  PlaceRecord **end = &log->first;
  while (*end != NULL) end = &(*end)->next;
  log->count++;
  return *end = record;
}

/* A script may have come from a pipe or a terminal, which must not be read again. */
static FILE *open_source(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return NULL;
  return fopen(path, "re");
}

/* Reads the start of a line, without its indentation and its end. */
static void read_line(FILE *file, int line, char *text, size_t size) {
  int byte = 0;
  while (line > 1 && (byte = getc(file)) != EOF) line -= byte == '\n';
  size_t used = 0;
  while (used < size - 1 && (byte = getc(file)) != EOF && byte != '\n' && byte != '\r')
    if (used > 0 || byte > ' ') text[used++] = (char)byte;
  text[used] = '\0';
}

/* Text from the user must not break the report's lines, or drive a terminal. */
static void add_fitted(StallReport *report, const char *words, int columns) {
  char line[sizeof report->text];
  text_fit(line, sizeof line, columns, words, strlen(words));
  APPEND(report, "%s", line);
}

static void add_plain(StallReport *report, const char *words) {
  add_fitted(report, words, INT_MAX);
}

/* A password may hold any character, so all from the first "://" to the last "@" is left out. */
static void hide_credentials(char *line) {
  char *scheme_end = strstr(line, "://");
  const char *at = scheme_end != NULL ? strrchr(scheme_end, '@') : NULL;
  if (at == NULL) return;
  char *start = scheme_end + strlen("://");
  size_t stars = at - start < 3 ? (size_t)(at - start) : 3;
  memset(start, '*', stars);
  memmove(start + stars, at, strlen(at) + 1);
}

static void add_excerpt(StallReport *report, const Site *site) {
  FILE *file = open_source(site->path);
  if (file == NULL) return;
  char line[4 * EXCERPT_WIDTH + 8];
  read_line(file, site->line, line, sizeof line);
  (void)fclose(file); /* it was only read */
  if (*line == '\0') return;
  hide_credentials(line);
  APPEND(report, "\n  %4d | ", site->line);
  add_fitted(report, strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? line + 3 : line, EXCERPT_WIDTH);
}

/* Without printf's decimal point, which follows the locale. */
static void add_duration(StallReport *report, Nanoseconds duration) {
  bool is_short = duration < 100 * MILLISECOND;
  int64_t units = is_short ? 1000 : 100, size = SECOND / units;
  int64_t count = duration / size + (duration % size >= size / 2);
  APPEND(report, "%" PRId64 ".%0*" PRId64 " s", count / units, is_short ? 3 : 2, count % units);
}

static void add_site(StallReport *report, const Site *site) {
  if (site->line == 0) return;
  add_plain(report, site->chunk);
  APPEND(report, ":%d: ", site->line);
}

static bool is_tasks_fault(const StallSample *sample) {
  return sample->kind != SAMPLE_FINALIZER && sample->kind != SAMPLE_CALLBACKS;
}

static void add_culprit(StallReport *report, const StallSample *sample) {
  if (!is_tasks_fault(sample)) {
    APPEND(report, sample->kind == SAMPLE_FINALIZER ? "a finalizer" : "work between tasks");
    return;
  }
  APPEND(report, "task '");
  add_plain(report, sample->task);
  APPEND(report, "'");
}

static void add_heading(StallReport *report, const StallFacts *facts, const char *label,
                        bool goes_on) {
  add_site(report, &facts->sample->site);
  APPEND(report, "%s: ", label);
  if (facts->is_of_short_steps)
    APPEND(report, "many short steps");
  else
    add_culprit(report, facts->sample);
  APPEND(report, "%s blocked the loop for ",
         !goes_on                   ? ""
         : facts->is_of_short_steps ? " have"
                                    : " has");
  add_duration(report, facts->duration);
  if (goes_on) APPEND(report, " so far");
}

static void add_note(StallReport *report, const char *label, const char *words) {
  if (*words == '\0') return;
  APPEND(report, "\n  %s: ", label);
  add_plain(report, words);
}

static void add_context(StallReport *report, const StallFacts *facts) {
  add_note(report, "called from", facts->sample->callers);
  add_note(report, "kept waiting", facts->waiters.text);
}

static void add_warning(StallReport *report, const StallFacts *facts, bool goes_on) {
  const StallSample *sample = facts->sample;
  add_heading(report, facts, "warning", goes_on);
  if (facts->is_of_short_steps) {
    APPEND(report, ", above all ");
    add_culprit(report, sample);
  }
  APPEND(report, ", in ");
  add_plain(report, sample->culprit);
  add_excerpt(report, &sample->site);
  add_context(report, facts);
  add_note(report, "help",
           facts->is_of_short_steps && sample->kind == SAMPLE_LUA
               ? "have fewer such tasks ready at once, or move their work to lull.to_thread"
               : sample->advice);
}

/* A place that has stalled before is news again once it has lasted twice as long as ever. */
bool stall_log_announce(StallLog *log, const StallFacts *facts, Told told) {
  const PlaceRecord *record = find(log, facts->sample);
  Nanoseconds longest = record != NULL ? record->longest : 0;
  if (facts->duration / 2 < (told == TOLD_TASK ? log->longest_unplaced : longest)) return false;
  StallReport warning = {.text = ""};
  add_warning(&warning, facts, true);
  report("%s", warning.text);
  return true;
}

static void describe_end(StallReport *report, const StallFacts *facts, Told told, bool is_new) {
  report->site = facts->sample->site;
  report->duration = facts->duration;
  report->blames_task = is_tasks_fault(facts->sample);
  if (is_new && told < TOLD_SITE) {
    add_warning(report, facts, false);
    return;
  }
  add_heading(report, facts, "note", false);
  APPEND(report, " in all");
  if (told < TOLD_ALL) add_context(report, facts);
}

void stall_log_add(StallLog *log, const StallFacts *facts, Told told, StallReport *report) {
  Nanoseconds duration = facts->duration;
  PlaceRecord *record = find(log, facts->sample);
  if (record == NULL || told != TOLD_NOTHING) describe_end(report, facts, told, record == NULL);
  if (told == TOLD_TASK && duration > log->longest_unplaced) log->longest_unplaced = duration;
  if (record == NULL && (record = enter(log, facts->sample)) == NULL) return;
  record->count++;
  record->total = nanoseconds_add(record->total, duration);
  if (duration > record->longest) record->longest = duration;
}

static void describe_repeats(StallReport *report, const PlaceRecord *record) {
  const Site *site = &record->sample.site;
  report->site = *site;
  report->duration = record->total;
  add_site(report, site);
  APPEND(report, "note: %s held up the loop %" PRIu64 " more time%s: %" PRIu64 " in all, for ",
         site->line != 0 ? "this line" : record->sample.culprit, record->count - 1,
         record->count == 2 ? "" : "s", record->count);
  add_duration(report, record->total);
  APPEND(report, ", the longest ");
  add_duration(report, record->longest);
}

bool stall_log_take_repeats(StallLog *log, StallReport *report) {
  *report = (StallReport){.text = ""};
  for (PlaceRecord *record; *report->text == '\0' && (record = log->first) != NULL; free(record)) {
    log->first = record->next;
    log->count--;
    if (record->count > 1) describe_repeats(report, record);
  }
  return *report->text != '\0';
}

void stall_report_send(Loop *loop, const StallReport *report, const Task *task) {
  if (*report->text == '\0') return;
  Report details = {.kind = REPORT_STALL,
                    .task = report->blames_task ? task : NULL,
                    .file = report->site.line != 0 ? report->site.chunk : NULL,
                    .line = report->site.line,
                    .duration = report->duration};
  reports_send(NULL, loop, &details, "%s", report->text);
}

#include "runtime/diagnostics/stall_log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/report.h"
#include "runtime/base/text.h"

/* Code made by `load` has no end of lines. Past this many, a line is reported each time. */
#define MOST_RECORDS 1000

#define EXCERPT_WIDTH 100

#define APPEND(text, ...) text_append((text)->bytes, sizeof((text)->bytes), __VA_ARGS__)

typedef struct Text {
  char bytes[1600];
} Text;

typedef struct SiteRecord {
  struct SiteRecord *next;
  Site site;
  uint64_t count;
  Nanoseconds total, longest;
} SiteRecord;

static bool is_same_site(const Site *one, const Site *other) {
  return one->line == other->line && strcmp(one->chunk, other->chunk) == 0 &&
         strcmp(one->path, other->path) == 0;
}

static SiteRecord *find(const StallLog *log, const Site *site) {
  SiteRecord *record = log->first;
  while (record != NULL && !is_same_site(&record->site, site)) record = record->next;
  return record;
}

bool stall_log_knows(const StallLog *log, const Site *site) { return find(log, site) != NULL; }

static SiteRecord *enter(StallLog *log, const Site *site) {
  SiteRecord *record = log->count < MOST_RECORDS ? calloc(1, sizeof *record) : NULL;
  if (record == NULL) return NULL;
  record->site = *site;
  SiteRecord **end = &log->first;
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
static void add_fitted(Text *text, const char *words, int columns) {
  char line[sizeof text->bytes];
  text_fit(line, sizeof line, columns, words, strlen(words));
  APPEND(text, "%s", line);
}

static void add_plain(Text *text, const char *words) { add_fitted(text, words, INT_MAX); }

static void add_excerpt(Text *text, const Site *site) {
  FILE *file = open_source(site->path);
  if (file == NULL) return;
  char line[4 * EXCERPT_WIDTH + 8];
  read_line(file, site->line, line, sizeof line);
  (void)fclose(file); /* it was only read */
  if (*line == '\0') return;
  APPEND(text, "\n  %4d | ", site->line);
  add_fitted(text, strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? line + 3 : line, EXCERPT_WIDTH);
}

/* Without printf's decimal point, which follows the locale. */
static void add_duration(Text *text, Nanoseconds duration) {
  bool is_short = duration < 100 * MILLISECOND;
  int64_t units = is_short ? 1000 : 100, size = SECOND / units;
  int64_t count = duration / size + (duration % size >= size / 2);
  APPEND(text, "%" PRId64 ".%0*" PRId64 " s", count / units, is_short ? 3 : 2, count % units);
}

static void add_site(Text *text, const Site *site) {
  if (site->line == 0) return;
  add_plain(text, site->chunk);
  APPEND(text, ":%d: ", site->line);
}

static void add_heading(Text *text, const StallSample *sample, const char *label, const char *verb,
                        Nanoseconds duration) {
  add_site(text, &sample->site);
  APPEND(text, "%s: task '", label);
  add_plain(text, sample->task);
  APPEND(text, "' %s the loop for ", verb);
  add_duration(text, duration);
}

static void add_note(Text *text, const char *label, const char *words) {
  if (*words == '\0') return;
  APPEND(text, "\n  %s: ", label);
  add_plain(text, words);
}

static void add_context(Text *text, const StallSample *sample) {
  add_note(text, "called from", sample->callers);
  add_note(text, "kept waiting", sample->waiters);
}

static void add_details(Text *text, const StallSample *sample) {
  APPEND(text, ", in ");
  add_plain(text, sample->culprit);
  add_excerpt(text, &sample->site);
  add_context(text, sample);
  add_note(text, "help", sample->advice);
}

/* A line that has stalled before is news again once it has lasted twice as long as ever. */
bool stall_log_announce(StallLog *log, const StallSample *sample, Nanoseconds duration) {
  const SiteRecord *record = find(log, &sample->site);
  Nanoseconds longest = record != NULL ? record->longest : 0;
  if (duration / 2 < (sample->site.line == 0 ? log->longest_unplaced : longest)) return false;
  Text text = {""};
  add_heading(&text, sample, "warning", "has blocked", duration);
  APPEND(&text, " so far");
  add_details(&text, sample);
  report("%s", text.bytes);
  return true;
}

static void report_end(const StallSample *sample, Nanoseconds duration, Told told, bool is_new) {
  Text text = {""};
  if (is_new && told < TOLD_SITE) {
    add_heading(&text, sample, "warning", "blocked", duration);
    add_details(&text, sample);
  } else {
    add_heading(&text, sample, "note", "blocked", duration);
    APPEND(&text, " in all");
    if (told < TOLD_ALL) add_context(&text, sample);
  }
  report("%s", text.bytes);
}

void stall_log_add(StallLog *log, const StallSample *sample, Nanoseconds duration, Told told) {
  SiteRecord *record = find(log, &sample->site);
  if (record == NULL || told != TOLD_NOTHING) report_end(sample, duration, told, record == NULL);
  if (told == TOLD_TASK && duration > log->longest_unplaced) log->longest_unplaced = duration;
  if (record == NULL && (record = enter(log, &sample->site)) == NULL) return;
  record->count++;
  record->total = nanoseconds_add(record->total, duration);
  if (duration > record->longest) record->longest = duration;
}

static void report_repeats(const SiteRecord *record) {
  Text text = {""};
  add_site(&text, &record->site);
  APPEND(&text,
         "note: this line held up the loop %" PRIu64 " more time%s: %" PRIu64 " in all, for ",
         record->count - 1, record->count == 2 ? "" : "s", record->count);
  add_duration(&text, record->total);
  APPEND(&text, ", the longest ");
  add_duration(&text, record->longest);
  report("%s", text.bytes);
}

void stall_log_close(StallLog *log) {
  for (SiteRecord *record; (record = log->first) != NULL; free(record)) {
    log->first = record->next;
    if (record->count > 1) report_repeats(record);
  }
  *log = (StallLog){0};
}

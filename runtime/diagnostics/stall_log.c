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
#define MOST_OFFENDERS 1000

#define EXCERPT_WIDTH 100

#define APPEND(text, ...) text_append((text)->bytes, sizeof((text)->bytes), __VA_ARGS__)

typedef struct Text {
  char bytes[1600];
} Text;

typedef struct Offender {
  struct Offender *next;
  Site site;
  uint64_t count;
  Nanoseconds total, longest;
} Offender;

static bool is_same_site(const Site *one, const Site *other) {
  return one->line == other->line && strcmp(one->chunk, other->chunk) == 0 &&
         strcmp(one->path, other->path) == 0;
}

static Offender *find(const StallLog *log, const Site *site) {
  Offender *offender = log->first;
  while (offender != NULL && !is_same_site(&offender->site, site)) offender = offender->next;
  return offender;
}

bool stall_log_knows(const StallLog *log, const Site *site) { return find(log, site) != NULL; }

static Offender *enter(StallLog *log, const Site *site) {
  Offender *offender = log->count < MOST_OFFENDERS ? calloc(1, sizeof *offender) : NULL;
  if (offender == NULL) return NULL;
  offender->site = *site;
  Offender **end = &log->first;
  while (*end != NULL) end = &(*end)->next;
  log->count++;
  return *end = offender;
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
  const Offender *offender = find(log, &sample->site);
  Nanoseconds longest = offender != NULL ? offender->longest : 0;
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
  Offender *offender = find(log, &sample->site);
  if (offender == NULL || told != TOLD_NOTHING)
    report_end(sample, duration, told, offender == NULL);
  if (told == TOLD_TASK && duration > log->longest_unplaced) log->longest_unplaced = duration;
  if (offender == NULL && (offender = enter(log, &sample->site)) == NULL) return;
  offender->count++;
  offender->total = nanoseconds_add(offender->total, duration);
  if (duration > offender->longest) offender->longest = duration;
}

static void report_repeats(const Offender *offender) {
  Text text = {""};
  add_site(&text, &offender->site);
  APPEND(&text,
         "note: this line held up the loop %" PRIu64 " more time%s: %" PRIu64 " in all, for ",
         offender->count - 1, offender->count == 2 ? "" : "s", offender->count);
  add_duration(&text, offender->total);
  APPEND(&text, ", the longest ");
  add_duration(&text, offender->longest);
  report("%s", text.bytes);
}

void stall_log_close(StallLog *log) {
  for (Offender *offender; (offender = log->first) != NULL; free(offender)) {
    log->first = offender->next;
    if (offender->count > 1) report_repeats(offender);
  }
  *log = (StallLog){0};
}

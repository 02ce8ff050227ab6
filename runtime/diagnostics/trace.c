#include "runtime/diagnostics/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/report.h"
#include "runtime/base/text.h"
#include "runtime/diagnostics/output.h"
#include "runtime/diagnostics/task_tree.h"
#include "runtime/scheduler/wait.h"

#define OPENING                                                                                    \
  "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n"                                                \
  "{\"ph\":\"M\",\"pid\":1,\"tid\":0,\"ts\":0,\"name\":\"process_name\",\"args\":{\"name\":"       \
  "\"lull\"}}"
#define CLOSING "\n]}\n"

enum {
  CLOSING_SIZE = sizeof CLOSING - 1,
  BUFFER_SIZE = 64 * 1024,
  MAX_TEXT = 1024,                    /* bytes of a name that are kept */
  MAX_EVENT = 2 * 6 * MAX_TEXT + 1024 /* two texts with every byte escaped, and all the rest */
};

struct Trace {
  int file;        /* -1 after a failure */
  bool is_regular; /* so that CLOSING can be written, and overwritten by the next events */
  off_t written;   /* not counting CLOSING */
  Nanoseconds flushed_at;
  size_t used; /* the buffer is written out only between events */
  char buffer[BUFFER_SIZE + CLOSING_SIZE];
  char path[];
};

static bool write_buffer(Trace *trace, bool is_last) {
  size_t size = trace->used;
  trace->used = 0;
  trace->flushed_at = clock_real();
  memcpy(trace->buffer + size, CLOSING, CLOSING_SIZE);
  if (trace->is_regular && lseek(trace->file, trace->written, SEEK_SET) < 0) return false;
  bool closes = trace->is_regular || is_last;
  if (!output_write(trace->file, trace->buffer, closes ? size + CLOSING_SIZE : size)) return false;
  trace->written += (off_t)size;
  return true;
}

/* Takes back the write that failed, so that the file stays whole. */
static void give_up(Trace *trace) {
  int cause = errno;
  bool is_whole =
      trace->is_regular && ftruncate(trace->file, trace->written) == 0 && write_buffer(trace, true);
  report("cannot write the trace to '%s': %s%s", trace->path, strerror(cause),
         is_whole ? "; it ends early" : "");
  (void)close(trace->file);
  trace->file = -1;
}

static void flush(Trace *trace, bool is_last) {
  if (trace->file >= 0 && !write_buffer(trace, is_last)) give_up(trace);
  trace->used = 0;
}

void trace_flush(Trace *trace, Nanoseconds patience) {
  if (clock_real() - trace->flushed_at >= patience) flush(trace, false);
}

__attribute__((format(printf, 2, 3))) static void add(Trace *trace, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int size = vsnprintf(trace->buffer + trace->used, BUFFER_SIZE - trace->used, format, arguments);
  va_end(arguments);
  if (size > 0) trace->used += (size_t)size;
}

/* The inside of a JSON string. */
static void add_text(Trace *trace, const char *text, size_t size) {
  const char *end = text + size, *limit = size > MAX_TEXT ? text + MAX_TEXT : end;
  while (text < limit) {
    uint32_t character = text_read_character(&text, end);
    if (character < ' ' || character == '"' || character == '\\')
      add(trace, "\\u%04x", (unsigned)character);
    else
      trace->used += text_write_character(trace->buffer + trace->used, character);
  }
  if (text < end) add(trace, "...");
}

/* In microseconds. `%f` would follow the locale, and lose nanoseconds. */
static void add_time(Trace *trace, const char *key, Nanoseconds time) {
  add(trace, ",\"%s\":%lld.%03d", key, (long long)(time / 1000), (int)(time % 1000));
}

static void begin_event(Trace *trace, char type, const Task *task, Nanoseconds time) {
  if (BUFFER_SIZE - trace->used < MAX_EVENT) flush(trace, false);
  add(trace, ",\n{\"ph\":\"%c\",\"pid\":1,\"tid\":%lu", type, (unsigned long)task->number);
  add_time(trace, "ts", time);
}

void trace_name_task(Trace *trace, const Task *task, const char *name, size_t size) {
  begin_event(trace, 'M', task, 0);
  add(trace, ",\"name\":\"thread_name\",\"args\":{\"name\":\"");
  add_text(trace, name, size);
  add(trace, "\"}}");
}

static void add_wait(Trace *trace, const Task *task) {
  add(trace, ",\"name\":\"waiting for ");
  add_text(trace, task->wait.own.kind->name, strlen(task->wait.own.kind->name));
  add(trace, "\"");
  lua_Debug frame;
  if (!task_tree_find_site(task, &frame)) return;
  add(trace, ",\"args\":{\"at\":\"");
  add_text(trace, frame.short_src, strlen(frame.short_src));
  add(trace, ":%d\"}", frame.currentline);
}

void trace_add_span(Trace *trace, const Span *span) {
  static const char *const names[PHASE_COUNT] = {"waiting", "ready", "running", "blocking"};
  begin_event(trace, 'X', span->task, span->start);
  add_time(trace, "dur", span->end - span->start);
  add(trace, ",\"cat\":\"%s\"", names[span->phase]);
  if (span->phase == PHASE_WAITING)
    add_wait(trace, span->task);
  else
    add(trace, ",\"name\":\"%s\"", names[span->phase]);
  add(trace, "}");
}

void trace_add_instant(Trace *trace, const Task *task, const char *name, Nanoseconds time) {
  begin_event(trace, 'i', task, time);
  add(trace, ",\"s\":\"t\",\"cat\":\"ended\",\"name\":\"%s\"}", name);
}

static bool begin_file(Trace *trace) {
  struct stat status;
  trace->file = open(trace->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (trace->file < 0 || fstat(trace->file, &status) != 0) return false;
  trace->is_regular = S_ISREG(status.st_mode);
  add(trace, OPENING);
  return write_buffer(trace, false);
}

Trace *trace_open(const char *path) {
  size_t path_size = strlen(path) + 1;
  Trace *trace = calloc(1, sizeof *trace + path_size);
  if (trace == NULL) return NULL;
  memcpy(trace->path, path, path_size);
  if (begin_file(trace)) return trace;
  int cause = errno;
  if (trace->file >= 0) (void)close(trace->file);
  free(trace);
  errno = cause;
  return NULL;
}

void trace_close(Trace *trace) {
  flush(trace, true);
  if (trace->file >= 0 && close(trace->file) != 0)
    report("cannot write the trace to '%s': %s", trace->path, strerror(errno));
  free(trace);
}

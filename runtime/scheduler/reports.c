#include "runtime/scheduler/reports.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/report.h"
#include "runtime/base/text.h"

static void count_fatal(Reports *reports, const char *text) {
  if (reports->fatal_count++ > 0) return;
  text_fit(reports->first_fatal, sizeof reports->first_fatal, sizeof reports->first_fatal, text,
           strcspn(text, "\n"));
}

static void deliver(lua_State *L, Loop *loop, const Report *details, const char *text) {
  Reports *reports = &loop->reports;
  if (reports->redirect != NULL && reports->redirect(L, details, text)) return;
  if (reports_are_fatal(loop, details->kind)) count_fatal(reports, text);
  if (reports->sink == NULL || !reports->sink(L, details, text)) report("%s", text);
}

void reports_send(lua_State *L, Loop *loop, const Report *details, const char *format, ...) {
  char *made = NULL;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&made, format, arguments) < 0) made = NULL;
  va_end(arguments);
  const char *text = made != NULL ? made : "a fault, with no memory left to describe it";
  deliver(L != NULL ? L : loop->scratch, loop, details, text);
  free(made);
}

#include "runtime/base/report.h"

#include <stdarg.h>
#include <stdio.h>

/* There is nowhere to report a failure to write here. */
void report(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  flockfile(stderr);
  (void)fputs("lull: ", stderr);
  (void)vfprintf(stderr, format, arguments);
  (void)fputc('\n', stderr);
  (void)fflush(stderr);
  funlockfile(stderr);
  va_end(arguments);
}

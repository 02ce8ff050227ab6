#include "runtime/dump.h"

#include "runtime/report.h"

void dump_deadlock(Loop *loop, Scope *top, const char *reason) {
  (void)loop, (void)top;
  report("deadlock: %s", reason);
}

void dump_print(Loop *loop) { report("%zu tasks", loop->tasks); }

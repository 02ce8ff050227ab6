/* The instruments that a run gets. Each has a header of its own, for what can be asked of it. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_DIAGNOSTICS_H
#define LULL_RUNTIME_DIAGNOSTICS_DIAGNOSTICS_H

#include "runtime/scheduler/loop.h"

typedef struct DiagnosticOptions {
  Nanoseconds slow; /* the threshold of the blocking report; 0 turns it off */
  bool timeline;
  const char *trace, *profile; /* each a path or NULL; read during diagnostics_attach only */
} DiagnosticOptions;

#define DEFAULT_SLOW (100 * MILLISECOND)

/* For a loop that has just started. If it raises, loop_stop takes off what was attached. */
void diagnostics_attach(lua_State *L, Loop *loop, const DiagnosticOptions *options);

#endif

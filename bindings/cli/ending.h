/* The last word on a script, or on a line at the prompt, that has failed. */
#ifndef LULL_BINDINGS_CLI_ENDING_H
#define LULL_BINDINGS_CLI_ENDING_H

#include "runtime/base/report.h"
#include "runtime/scheduler/failure.h"

/* Prints the failure on top; only its message, if it was printed when it happened. May raise for
 * memory. */
static inline void ending_print(lua_State *L) {
  int failure = lua_gettop(L);
  if (failure_print(L, failure, NULL)) return;
  failure_push_error(L, failure);
  report("failed: %s", failure_push_message(L, failure + 1));
  lua_settop(L, failure);
}

#endif

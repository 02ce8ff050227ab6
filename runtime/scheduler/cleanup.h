/* Reports on cleanup that is cut short, or that will never run. */
#ifndef LULL_RUNTIME_SCHEDULER_CLEANUP_H
#define LULL_RUNTIME_SCHEDULER_CLEANUP_H

#include "runtime/scheduler/loop.h"

/* A line of the user's code. `file` is empty if there is none. */
typedef struct Site {
  char file[LUA_IDSIZE];
  int line;
} Site;

/* Finds the user's call of the running function. */
void cleanup_find_site(lua_State *L, Site *site);

/* Sends a warning, once in a run for each site. Says nothing while the process is exiting in the
 * middle of a run, which skips cleanup on purpose. May raise for memory. */
void cleanup_warn(lua_State *L, Loop *loop, const Site *site, const char *text);

/* For the error or failure on top, which is raised next. If it is a cancellation that is going to
 * end a `<close>` handler, warns of that, and prints the error that `pcall` loses by it. */
void cleanup_check(lua_State *L, Loop *loop);

/* Remembers which functions are Lua's `pcall` and `xpcall`. May raise. */
void cleanup_open(lua_State *L);

#endif

/* What one look at a stalled loop found, as plain text that outlives the Lua values behind it. */
#ifndef LULL_RUNTIME_MONITOR_SIGHTING_H
#define LULL_RUNTIME_MONITOR_SIGHTING_H

#include "runtime/monitor.h"

typedef struct Site {
  int line; /* 0 if the site is unknown */
  char chunk[LUA_IDSIZE];
  char path[256]; /* of its source; empty if there is none, or it is too long */
} Site;

typedef struct Sighting {
  Site site;
  char task[96];
  char culprit[80]; /* completes "in ..." */
  const char *advice;
  char callers[320], waiters[400]; /* either may be empty */
} Sighting;

/* Who is kept waiting: any of these together. */
enum { WAITER_READY = 1, WAITER_TIMER = 2, WAITER_IO = 4 };

/* The innermost line of the user's code on the stack of `L`. Allocates nothing. */
void site_find(lua_State *L, Site *site);

/* Each fills in all but `task` and `waiters`, from the stack of `L`. */
void sighting_blame_call(lua_State *L, Sighting *sighting, const BlockingCall *call);
void sighting_blame_c_function(lua_State *L, Sighting *sighting);
void sighting_blame_lua(lua_State *L, Sighting *sighting, bool is_loop);

/* Fills in `task`, with the running one, and `waiters`, as they are at `time` on the loop's clock.
 * May run finalizers; never raises. */
void sighting_name_tasks(Loop *loop, Sighting *sighting, int waiters, Nanoseconds time);

/* Fills in `waiters` without names. From any thread. */
void sighting_sketch_waiters(Sighting *sighting, int waiters);

#endif

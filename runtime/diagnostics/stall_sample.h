/* What one look at a stalled loop found, as plain text that outlives the Lua values behind it. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_SAMPLE_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_SAMPLE_H

#include "runtime/scheduler/loop.h"

/* A call that is known to hold the thread, and what to use instead. */
typedef struct BlockingCall {
  const char *name, *advice;
} BlockingCall;

typedef struct Site {
  int line; /* 0 if the site is unknown */
  char chunk[LUA_IDSIZE];
  char path[256]; /* of its source; empty if there is none, or it is too long */
} Site;

typedef struct StallSample {
  Site site;
  char task[96];
  char culprit[80]; /* completes "in ..." */
  const char *advice;
  char callers[320], waiters[400]; /* either may be empty */
} StallSample;

/* Who is kept waiting: any of these together. */
enum { WAITER_READY = 1, WAITER_TIMER = 2, WAITER_IO = 4 };

/* The innermost line of the user's code on the stack of `L`. Allocates nothing. */
void site_find(lua_State *L, Site *site);

/* Each fills in all but `task` and `waiters`, from the stack of `L`. */
void stall_sample_blame_call(lua_State *L, StallSample *sample, const BlockingCall *call);
void stall_sample_blame_c_function(lua_State *L, StallSample *sample);
void stall_sample_blame_lua(lua_State *L, StallSample *sample, bool is_loop);

/* Fills in `task`, with the running one, and `waiters`, as they are at `time` on the loop's clock.
 * May run finalizers; never raises. */
void stall_sample_name_tasks(Loop *loop, StallSample *sample, int waiters, Nanoseconds time);

/* Fills in `waiters` without names. From any thread. */
void stall_sample_sketch_waiters(StallSample *sample, int waiters);

#endif

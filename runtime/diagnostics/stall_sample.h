/* What one look at a held loop found, as plain text that outlives the Lua values behind it. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_SAMPLE_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_SAMPLE_H

#include "runtime/scheduler/loop.h"

/* A call that is known to hold the thread, and what to use instead. */
typedef struct BlockingCall {
  const char *name, *advice;
} BlockingCall;

typedef struct Site {
  int line;          /* 0 if the site is unknown */
  int function_line; /* where the function around it begins */
  char chunk[LUA_IDSIZE];
  char path[256]; /* of its source; empty if there is none, or it is too long */
} Site;

typedef enum SampleKind {
  SAMPLE_LUA,       /* Lua code, on whichever line the look fell */
  SAMPLE_LOOP,      /* the first line of a Lua loop */
  SAMPLE_CALL,      /* a C function */
  SAMPLE_FINALIZER, /* which is no fault of the task that the collector ran it in */
  SAMPLE_CALLBACKS  /* the loop's own work between steps */
} SampleKind;

typedef struct StallSample {
  SampleKind kind;
  Nanoseconds weight; /* the time that it stands for */
  Site site;
  char task[96];
  char culprit[80]; /* completes "in ..." */
  const char *advice;
  char callers[320]; /* may be empty */
} StallSample;

/* The innermost line of the user's code on the stack of `L`. Allocates nothing. */
void site_find(lua_State *L, Site *site);

/* Whether a finalizer is running, on any coroutine of this state. Safe in a signal handler. */
bool stall_is_in_finalizer(lua_State *L);

/* Each fills in all but `weight` and `task`. `L` gives the place, or is NULL if it is unknown. */
void stall_sample_blame_call(lua_State *L, StallSample *sample, const BlockingCall *call);
void stall_sample_blame_c_function(lua_State *L, StallSample *sample);
void stall_sample_blame_lua(lua_State *L, StallSample *sample, bool is_loop);
void stall_sample_blame_finalizer(StallSample *sample);
void stall_sample_blame_callbacks(StallSample *sample);

/* Whether a report of one would repeat a report of the other. */
bool stall_sample_is_same_place(const StallSample *one, const StallSample *other);

#endif

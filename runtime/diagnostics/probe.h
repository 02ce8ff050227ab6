/* A probe looks into running Lua code: it sets a hook that fires once, at the next instruction or
 * at the return of the C function that is running. A debugger's hook is put back, and misses no
 * call, return or line. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_PROBE_H
#define LULL_RUNTIME_DIAGNOSTICS_PROBE_H

#include "runtime/scheduler/loop.h"

typedef struct Probe {
  /* Runs in the hook, and may raise. The coroutine may have been suspended since the hook was set,
   * or have inherited it, so this must find out whether it is still wanted. */
  void (*look)(lua_State *L, Loop *loop, lua_Debug *event);
  atomic_bool is_busy; /* the loop's thread is changing a hook */
  lua_Hook displaced;
  int displaced_mask, displaced_count;
} Probe;

/* Aims at the running coroutine, if any. On the loop's thread; safe in a signal handler. */
void probe_arm(Probe *probe, Loop *loop);

/* lua_sethook, safe against probe_arm in a signal handler. */
void probe_set_hook(Probe *probe, lua_State *L, lua_Hook hook, int mask, int count);

#endif

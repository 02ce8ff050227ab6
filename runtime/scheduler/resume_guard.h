/* A coroutine that is suspended because its task waits looks, to Lua, like one that has yielded. If
 * a script can reach it, it is marked as parked, so that `coroutine.resume` and `close` refuse it.
 * The mark lies at the bottom of the suspended function's stack, out of the way of a waker. */
#ifndef LULL_RUNTIME_SCHEDULER_RESUME_GUARD_H
#define LULL_RUNTIME_SCHEDULER_RESUME_GUARD_H

#include "runtime/scheduler/loop.h"

/* The waiting function must have left one stack slot free. */
static inline void resume_guard_set(lua_State *thread, Loop *loop) {
  lua_pushlightuserdata(thread, loop);
  lua_insert(thread, 1);
}

static inline bool resume_guard_is_set(lua_State *thread, const Loop *loop) {
  return lua_status(thread) == LUA_YIELD && lua_touserdata(thread, 1) == loop;
}

static inline void resume_guard_clear(lua_State *thread, const Loop *loop) {
  if (resume_guard_is_set(thread, loop)) lua_remove(thread, 1);
}

#endif

/* Keeps scripts from resuming a coroutine that is suspended because its task waits.
 *
 * To Lua, such a coroutine looks like one that has yielded. So if a script can reach it, a guard
 * value is put on its stack, and `coroutine.resume` and `close` refuse a coroutine that has one.
 * The guard lies at the bottom of the suspended function's stack, out of the way of a waker. */
#ifndef LULL_RUNTIME_SCHEDULER_RESUME_GUARD_H
#define LULL_RUNTIME_SCHEDULER_RESUME_GUARD_H

#include "runtime/scheduler/types.h"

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

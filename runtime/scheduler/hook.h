/* The one owner of Lua's debug hook.
 *
 * A coroutine has room for one hook, and a permanent one would halve the speed of Lua. So lull sets
 * its hook only while a client wants events, and only on the coroutine that is running: it moves at
 * each switch. A hook that a debugger or a coverage tool had set there is still called meanwhile,
 * and is put back afterwards. */
#ifndef LULL_RUNTIME_SCHEDULER_HOOK_H
#define LULL_RUNTIME_SCHEDULER_HOOK_H

#include "runtime/scheduler/types.h"

/* The next instruction, or the return of the C function that is running. A count alone would fire
 * on the line after a C call that ends its statement. */
#define HOOK_NEXT (LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT)

typedef struct HookClient {
  /* Runs in the hook, and may raise. By then another coroutine or task may be running than when it
   * was asked for. */
  void (*run)(struct HookClient *client, lua_State *L, lua_Debug *event);
  atomic_int mask;
  struct HookClient *next;
} HookClient;

/* Set `run` first. A new client wants no events. */
void hook_add(Loop *loop, HookClient *client);
void hook_remove(Loop *loop, HookClient *client);

/* Has the client run at each event of `mask`, in which LUA_MASKCOUNT means every instruction, until
 * it is given another mask. Safe in a signal handler on the loop's thread, and under hook_hold. */
void hook_want(Loop *loop, HookClient *client, int mask);

/* For another thread. Between these two, the loop's thread stops as soon as it reaches a hook or
 * leaves its coroutine, so that coroutine and its task stay alive. If the loop's thread is then
 * found to be asleep, the caller may do what a signal handler on that thread could. */
void hook_hold(Loop *loop);
void hook_release(Loop *loop);

/* Has `throw_error` run in `thread`, in place of the return from its yield. Lua has no call for
 * that, and resetting the coroutine would keep its `<close>` handlers from waiting. `thread` must
 * be resumed next. */
void hook_throw_into(Loop *loop, lua_State *thread, void (*throw_error)(lua_State *L));

/* Gives the coroutine on top of the stack, which has not started, the hook that a debugger or a
 * coverage tool has set on `L`. Lua itself passes on only a hook of C, and only to a coroutine that
 * is new. May raise. */
void hook_pass_on(lua_State *L, Loop *loop);

/* Calls `function` in the present frame with lull's hook taken off, and returns its result. It is
 * called again if a signal has set the hook meanwhile, so it must have no effect but to push. */
int hook_call_unhooked(lua_State *L, Loop *loop, lua_CFunction function);

/* Takes off a coroutine of lull's own the hook that it has inherited. */
void hook_clear(lua_State *thread);

/* The coroutine that lull last resumed, while it runs; else NULL. From any thread, but only the
 * loop's may follow the pointer. */
static inline lua_State *hook_running(const Loop *loop) {
  return atomic_load_explicit(&loop->hooks.running, memory_order_acquire);
}

/* In a client: whether a debugger or a coverage tool has a hook on the running coroutine too. */
static inline bool hook_is_shared(const Loop *loop) { return loop->hooks.displaced.mask != 0; }

/* In a client: whether that hook counts instructions. Lua starts the count again whenever a hook is
 * set, so a client that comes often would keep it from being reached. */
static inline bool hook_is_counting(const Loop *loop) {
  return (loop->hooks.displaced.mask & LUA_MASKCOUNT) != 0;
}

void hook_move(Loop *loop);

/* Around each resumption: `thread`, which may be NULL, runs from now on. */
static inline void hook_follow(Loop *loop, lua_State *thread) {
  atomic_store_explicit(&loop->hooks.running, thread, memory_order_release);
  atomic_signal_fence(memory_order_seq_cst);
  if (atomic_load_explicit(&loop->hooks.wanted, memory_order_acquire) != 0) hook_move(loop);
}

#endif

/* The loop: one for each Lua state, alive as long as the state. It runs any number of times (see
 * run.h), and libuv handles carry over from one run to the next. */
#ifndef LULL_RUNTIME_SCHEDULER_LOOP_H
#define LULL_RUNTIME_SCHEDULER_LOOP_H

#include "runtime/scheduler/types.h"

/* Makes the loop of this state, or returns the one it has. May raise. */
Loop *loop_create(lua_State *L);

/* The same for the state of a worker, whose main thread is `L`. Such a loop never runs. */
Loop *loop_create_for_worker(lua_State *L);

/* The loop of this state, or NULL. */
Loop *loop_find(lua_State *L);

/* The same, faster, in a function that lull registered: its first upvalue is the loop. */
static inline Loop *loop_of(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

/* In a worker, raises "'name' cannot `verb` in a worker". A worker may do whatever needs no running
 * loop, so all that does need one asks here. */
void loop_refuse_in_worker(lua_State *L, const Loop *loop, const char *name, const char *verb);

static inline bool loop_is_worker(const Loop *loop) { return loop->is_worker; }

/* Tasks. */

/* The task that is running, or NULL. */
static inline Task *loop_current(const Loop *loop) { return loop->current; }

/* Whether a task is ready to run. From any thread. */
static inline bool loop_has_ready_task(const Loop *loop) { return loop->first_ready != NULL; }

/* The first of those, or NULL. The others follow by `next_ready`. */
static inline const Task *loop_first_ready(const Loop *loop) { return loop->first_ready; }

/* The outermost run, or NULL while the loop is stopped. */
static inline Group *loop_root(const Loop *loop) { return loop->root; }

/* Whether a run has begun, and the loop has not stopped since. */
static inline bool loop_has_started(const Loop *loop) { return loop->host != NULL; }

/* Whether a simulated run is under way. */
static inline bool loop_is_simulated(const Loop *loop) {
  return loop->host != NULL && loop->options.simulate;
}

/* Of the present run; zero outside one. */
typedef struct LoopCounts {
  size_t tasks, timers;
  uint64_t switches, spawned;
} LoopCounts;

LoopCounts loop_count(const Loop *loop);

/* A stack for code that has no `L` at hand. It must be left empty. */
static inline lua_State *loop_scratch(const Loop *loop) { return loop->scratch; }

/* SplitMix64, which gives the same sequence on every platform. */
static inline uint64_t random_next(uint64_t *state) {
  uint64_t mixed = *state += 0x9E3779B97F4A7C15U;
  mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9U;
  mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EBU;
  return mixed ^ (mixed >> 31);
}

/* Random bits, from the run's seed if it has one. What shrinking may undo is drawn in choices.h. */
static inline uint64_t loop_random(Loop *loop) { return random_next(&loop->random); }

/* Time. */

static inline Clock *loop_clock(Loop *loop) { return &loop->clock; }

static inline Nanoseconds loop_now(const Loop *loop) { return clock_now(&loop->clock); }

/* The time on the loop's clock once `duration` has passed, or NEVER. */
static inline Nanoseconds loop_deadline(const Loop *loop, Nanoseconds duration) {
  return nanoseconds_add(loop_now(loop), duration);
}

static inline Timers *loop_timers(Loop *loop) { return &loop->timers; }

/* I/O. */

/* Returns libuv's loop, opening it and the inbox on first use; both are open while a task runs.
 * Raises if it cannot. Objects with handles close them in `__gc`, which runs before the loop's own
 * finalizer; that one then lets libuv call every outstanding callback. */
uv_loop_t *loop_open_io(lua_State *L, Loop *loop);

/* Both are NULL before loop_open_io. */
static inline uv_loop_t *loop_uv(const Loop *loop) { return loop->uv; }
static inline Inbox *loop_inbox(const Loop *loop) { return loop->inbox; }

/* Whether any task waits for a device, or for a peer that is not simulated. From any thread. */
static inline bool loop_awaits_outside(const Loop *loop) {
  return loop->waiting[SOURCE_DEVICE] > 0 ||
         (loop->waiting[SOURCE_PEER] > 0 && !loop->options.simulate);
}

/* The same, or for work off the loop. From any thread. */
static inline bool loop_awaits_io(const Loop *loop) {
  return loop->waiting[SOURCE_WORK] > 0 || loop_awaits_outside(loop);
}

/* The end of the process. */

/* The status that loop_request_exit was given in the last run, or -1. */
static inline int loop_exit_status(const Loop *loop) { return loop->exit_status; }

/* Whether tasks or other threads may be in the middle of something, for which a normal exit would
 * have to wait. */
bool loop_is_busy(const Loop *loop);

/* Work to do when the process exits without closing the loop. */
typedef struct ExitHook {
  Link link;
  void (*run)(struct ExitHook *hook);
  bool blocks; /* so it runs once the instruments have ended, and is no stall */
} ExitHook;

/* Ends the process at once: runs the exit hooks, flushes stdio, and waits for no thread. */
_Noreturn void loop_exit(Loop *loop, int status);

/* Its two halves, for a caller that closes the Lua state in between. */
void loop_run_exit_hooks(Loop *loop);
_Noreturn void loop_exit_now(int status);

/* To withdraw the hook, list_remove its link. */
static inline void loop_at_exit(Loop *loop, ExitHook *hook) {
  list_append(&loop->exit_hooks, &hook->link);
}

#endif

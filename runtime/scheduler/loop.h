/* The loop: one for each Lua state, alive as long as the state. It runs from loop_start to
 * loop_stop, any number of times, and libuv handles carry over from one run to the next.
 *
 * A turn polls libuv, expires timers, and resumes the tasks that are then ready. Callbacks only
 * wake or cancel tasks: Lua code runs in tasks alone. */
#ifndef LULL_RUNTIME_SCHEDULER_LOOP_H
#define LULL_RUNTIME_SCHEDULER_LOOP_H

#include <lua.h>
#include <stdatomic.h>
#include <uv.h>

#include "runtime/base/list.h"
#include "runtime/platform/alarm.h"
#include "runtime/scheduler/clock.h"
#include "runtime/scheduler/inbox.h"
#include "runtime/scheduler/timers.h"

typedef struct Loop Loop;
typedef struct Task Task;
typedef struct Scope Scope;
typedef struct Block Block;
typedef struct Group Group;
typedef struct Monitor Monitor;
typedef struct Recorder Recorder;

/* What ends a wait, which decides whether it can be part of a deadlock and how virtual time treats
 * it. */
typedef enum WaitSource {
  SOURCE_TASK, /* another task, or a timer clause: nothing from outside */
  SOURCE_NONE, /* nothing, on purpose: sleep(math.huge) */
  SOURCE_WORK, /* a job, file, name lookup or child process: holds virtual time to real speed */
  SOURCE_PEER, /* a socket, terminal or signal: gets real quiet before virtual time jumps */
  SOURCE_COUNT
} WaitSource;

typedef struct LoopOptions {
  bool virtual_time, seeded, timeline;
  lua_Integer seed;
  Nanoseconds slow;  /* the threshold of the blocking report; 0 turns it off */
  const char *trace; /* a path or NULL; read during loop_start only */
} LoopOptions;

#define LOOP_DEFAULT_OPTIONS ((LoopOptions){.slow = 100 * MILLISECOND})

/* Work to do when the process exits without closing the loop: see loop_exit. */
typedef struct ExitHook {
  Link link;
  void (*run)(struct ExitHook *hook);
} ExitHook;

/* An error that is about to be raised in a coroutine, and the hook it displaced: see interject.h.
 */
typedef struct Interjection {
  void (*raise)(lua_State *L);
  lua_Hook hook;
  int mask, count;
} Interjection;

struct Loop {
  Task *current;                /* the task being resumed, or NULL */
  _Atomic(lua_State *) running; /* the coroutine that executes for it, or NULL */
  _Atomic(Task *) first_ready;  /* the rest of this batch, and then the next */
  Task *last_ready, *last_of_batch;
  int budget;                   /* waits that may still finish without a turn in this step */
  _Atomic uint64_t switches;    /* steps begun in this run; only the loop's thread writes */
  size_t waiting[SOURCE_COUNT]; /* suspended tasks, by source */
  size_t tasks;                 /* tasks that have not ended */
  uint64_t spawned;
  Clock clock;
  Nanoseconds turn_time; /* the clock as this turn began */
  Timers timers;

  LoopOptions options;
  uint64_t random;       /* the state of the shuffle */
  Group *root;           /* the outermost run; NULL while stopped */
  Scope *foreground;     /* if set, a deadlock cancels this scope alone: a line at the prompt */
  uint32_t daemon_jumps; /* jumps of virtual time since any but a daemon ran */
  int exit_status;       /* set by loop_request_exit, else -1 */
  bool is_worker;        /* the state belongs to a worker, where no loop may start */
  bool is_closed;
  bool is_abandoned;     /* the process exits next, so closing waits for nothing */
  atomic_bool attention; /* set from any thread or signal handler to have monitor_attend run */
  Monitor *monitor;
  Recorder *recorder;

  lua_State *host;    /* the thread that drives the loop */
  lua_State *scratch; /* a stack for the scheduler's own use, empty between uses */
  int *spare_threads; /* registry slots of coroutines that await reuse */
  size_t spare_thread_count;
  Block *spare_blocks;
  List exit_hooks;
  Interjection interjection;

  uv_loop_t *uv; /* NULL until loop_open_io; its `data` is not lull's to use */
  Inbox *inbox;
  Alarm alarm;
  uv_prepare_t before_poll;
  uv_loop_t own_uv;
};

/* Makes the loop of this state, or returns the one it has. May raise. */
Loop *loop_create(lua_State *L);

/* The loop of this state, or NULL. */
Loop *loop_find(lua_State *L);

/* The same, faster, in a function that lull registered: its first upvalue is the loop. */
static inline Loop *loop_of(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

/* Only the loop's own thread, and its signal handlers, may follow the pointer. */
static inline void loop_set_running(Loop *loop, lua_State *thread) {
  atomic_store_explicit(&loop->running, thread, memory_order_relaxed);
}

/* Whether loop->attention was set. Clears it. */
static inline bool loop_wants_attention(Loop *loop) {
  return atomic_load_explicit(&loop->attention, memory_order_relaxed) &&
         atomic_exchange(&loop->attention, false);
}

/* Returns libuv's loop, opening it and the inbox on first use; both are open while a task runs.
 * Raises if it cannot. Objects with handles close them in `__gc`, which runs before the loop's own
 * finalizer; that one then lets libuv call every outstanding callback. */
uv_loop_t *loop_open_io(lua_State *L, Loop *loop);

/* Begins a run with a clock at zero. May raise, and has then changed nothing. */
void loop_start(lua_State *L, Loop *loop, const LoopOptions *options);

/* Takes turns until the outermost run has no task left. Never raises. */
void loop_drive(Loop *loop);
void loop_stop(Loop *loop);

/* For a host that sleeps in the loop's place, on real time: one turn that never sleeps; and how
 * many milliseconds, or -1, it may sleep on libuv's descriptor before the next. The inbox must be
 * keeping libuv's loop alive. */
void loop_step(Loop *loop);
int loop_step_timeout(Loop *loop);

/* Cancels every task; when they have ended, the process is to exit. The first status stands. */
void loop_request_exit(Loop *loop, int status);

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

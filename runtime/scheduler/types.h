/* The scheduler's records. They all point at one another, so they are declared together here, and
 * the modules that work on them can be layered. Each record names the header that explains it. */
#ifndef LULL_RUNTIME_SCHEDULER_TYPES_H
#define LULL_RUNTIME_SCHEDULER_TYPES_H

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

/* Scopes: see scope.h. */

typedef enum ScopeKind {
  SCOPE_TASK,
  SCOPE_TIMEOUT,
  SCOPE_SHIELD,
  SCOPE_VALUE, /* a task-local variable has a value for as long as it is open */
  SCOPE_GROUP, /* a child's failure cancels the rest and is raised */
  SCOPE_JOBS,  /* a combinator's group: it sees to its children's failures itself */
  SCOPE_RUN    /* a child's failure is printed, and raised at the end unless it was awaited */
} ScopeKind;

struct Scope {
  Scope *parent;       /* NULL for the outermost run */
  Scope *inner;        /* the block that the same task opened directly inside, or NULL */
  Task *task;          /* NULL for the outermost run */
  Scope *cancelled_by; /* the outermost cancelled scope that reaches this one, or NULL */
  int cancellation;    /* registry slot of this scope's own error, made when first raised; or 0 */
  int failure;         /* registry slot of the real error that is unwinding to it; or 0 */
  unsigned char kind;
  bool cancelled; /* this very scope was */
};

struct Block {
  Scope scope;
  lua_State *thread; /* the coroutine that opened it, which may not yield until it is left */
  Timer timer;
  Block *next_spare;
  Group *run;         /* the innermost, which may be this block */
  uint32_t depth;     /* the blocks from the outermost run down to this one */
  uint16_t own_depth; /* those of them that its own task opened */
  int notes; /* of a timeout: registry slot of text about the waits that it has ended; or 0 */
};

/* Waits: see wait.h. */

/* What ends a wait, which decides whether it can be part of a deadlock and how virtual time treats
 * it. */
typedef enum WaitSource {
  SOURCE_TASK,   /* another task, or a timer clause: nothing from outside */
  SOURCE_NONE,   /* nothing, on purpose: sleep(math.huge) */
  SOURCE_WORK,   /* a job, file, name lookup or child process: holds virtual time to real speed */
  SOURCE_DEVICE, /* a terminal, pipe or signal: gets real quiet before virtual time jumps */
  SOURCE_PEER,   /* a socket: the same, but in a simulation it is nothing from outside */
  SOURCE_COUNT
} WaitSource;

/* One of the things that can end a wait: a place in one wait queue. */
typedef struct Clause {
  Link link;
  Task *task; /* NULL for an observer */
  const struct WaitKind *kind;
  void *subject;         /* what is waited for, as the functions of `kind` know it */
  struct Clause *next;   /* of the same wait */
  unsigned char finding; /* of the search for stuck tasks, on a task's own clause; at first 0 */
  int index;             /* of the subject's Lua value, on the stack of the waiting function */
} Clause;

/* It stays as it is after the wake-up, until the task's next wait. */
typedef struct Wait {
  Clause own;    /* the first clause, whose kind is that of the whole wait */
  Clause *fired; /* the one that woke the task; `own` after a deadline or a cancellation */
  Timer timer;
  Nanoseconds since; /* the turn in which it began */
} Wait;

/* Tasks: see task.h. */

typedef enum TaskState {
  TASK_NEW, /* ready, and has never run */
  TASK_READY,
  TASK_RUNNING,
  TASK_WAITING,
  TASK_DONE,
  TASK_FAILED,
  TASK_CANCELLED
} TaskState;

/* A task lives in a userdata with these user values. */
enum {
  TASK_CONTENT = 1, /* its coroutine; once ended, its result, a table of them, or its failure */
  TASK_NAME,        /* the string that `label` points to, unless that is the next */
  TASK_SPAWNER,     /* the name of the file that spawned it; or nil */
  TASK_LOCALS,      /* the values of task-local variables, in a table that never changes; or nil */
  TASK_VALUES = TASK_LOCALS
};

/* The `slot` of a failed task that its run holds only weakly: see unawaited.h. */
enum { SLOT_WEAK = -1 };

struct Task {
  const void *type; /* the bindings' tag */
  Loop *loop;
  Task *next_ready;
  lua_State *thread; /* NULL once ended */
  lua_State *active; /* the innermost coroutine, in which alone the task may wait */
  Scope *scope;      /* the innermost */
  unsigned char state;
  signed char outcome;  /* what its last wait was woken with */
  unsigned char raises; /* how often the present cancellation was raised */
  bool daemon : 1;
  bool background : 1; /* a daemon, or under one */
  bool exposed : 1;    /* Lua code has seen `thread` */
  bool packed : 1;     /* TASK_CONTENT holds the results as from values_pack */
  bool has_result : 1;
  bool awaited : 1;    /* its failure has reached somebody */
  bool warned : 1;     /* about swallowing a cancellation */
  bool is_named : 1;   /* `label` is a given name */
  bool has_locals : 1; /* TASK_LOCALS is set */
  /* It runs even if it is cancelled before its start, as it has cleanup to do for others. */
  bool always_starts : 1;
  int slot; /* keeps the userdata alive while the task lives or is unawaited; SLOT_WEAK; or 0 */
  Wait wait;
  Scope own_scope;
  Link sibling;    /* in its group's `children`, then perhaps in its `unawaited` */
  List awaiters;   /* woken when it ends */
  uint32_t number; /* in order of spawning, from 1 in each run */
  int spawn_line;
  Nanoseconds cpu_time; /* an instrument adds to it */
  /* Its name, for when Lua cannot be asked: the given one with line 0, or the file and the line of
   * its function, or else of its spawning; or NULL. It lasts as long as the userdata. */
  const char *label;
  int label_line;
  uint32_t last_source; /* the bindings' number for the queue that it last took from */
};

/* Groups: see group.h. */

/* A group lives in a userdata with these user values. */
enum {
  GROUP_FAILURE = 1,
  GROUP_MAIN,
  GROUP_DROPPED, /* of a run: the first failed task that nobody can await any more */
  GROUP_WARNED,  /* of the outermost run: the lines that cleanup.h has warned of */
  GROUP_VALUES = GROUP_WARNED
};

struct Group {
  const void *type; /* the bindings' tag */
  Block block;
  Loop *loop;
  List children;
  List unawaited;         /* of a run: tasks that failed and have not been awaited */
  List waiters;           /* the task that waits to leave */
  Task *main;             /* of a run: the task whose failure is the run's */
  size_t workers;         /* the body, and the children that are not daemons */
  uint64_t reported;      /* of a run: how many of its tasks have had their failure printed */
  uint64_t first_dropped; /* the place of GROUP_DROPPED among those, from 1; or 0 */
  uint64_t forgotten;     /* the others that nobody can await, which have left `unawaited` */
  int slot;               /* keeps the userdata alive while the group is open; else 0 */
  bool failed;            /* GROUP_FAILURE holds the first failure */
  bool cut_short;         /* a cancellation ended the body */
  bool deadlocked;
};

/* Coroutines that scripts have resumed, one inside another: see bindings/core/resume.c. */
typedef struct Nesting {
  int depth;
  bool is_unwinding; /* the innermost has yielded only to be resumed at once */
} Nesting;

/* The Lua hook: see hook.h. */

typedef struct HookSetting {
  lua_Hook function;
  int mask, count;
} HookSetting;

typedef struct Hooks {
  _Atomic(lua_State *) running; /* the coroutine that executes, or NULL */
  atomic_int wanted;            /* the events that anybody in lull wants, and HOOK_HELD */
  atomic_bool is_updating, is_outdated;
  _Atomic(lua_State *) hooked; /* the one coroutine on which lull's hook is set, or NULL */
  HookSetting displaced;       /* what that coroutine had before */
  struct HookClient *clients;
  lua_State *throw_target;
  void (*throw_error)(lua_State *L);
} Hooks;

/* Reports: see reports.h. */

struct Report;
typedef bool ReportSink(lua_State *L, const struct Report *report, const char *text);

typedef struct Reports {
  ReportSink *redirect, *sink;
  uint64_t fatal_count;
  char first_fatal[240];
} Reports;

/* The loop: see loop.h. Code outside runtime/ uses the functions there, and none of these fields.
 * The atomic ones are written by the loop's thread alone, and may be read by any. */

typedef struct LoopOptions {
  bool virtual_time, seeded;
  bool simulate; /* loop_start then sets `virtual_time`, and `strict` for all but stalls */
  lua_Integer seed;
  unsigned strict; /* the kinds of report that fail the run */
} LoopOptions;

struct Loop {
  Task *current;               /* the task being resumed, or NULL */
  _Atomic(Task *) first_ready; /* the rest of this batch, and then the next */
  Task *last_ready, *last_of_batch;
  int budget;                          /* waits that may still finish without a turn in this step */
  unsigned heard_events;               /* a bit for each LoopEvent that an instrument handles */
  atomic_bool attention;               /* see instrument_ask_attention; any thread may set it */
  _Atomic uint64_t switches;           /* steps begun in this run */
  atomic_size_t waiting[SOURCE_COUNT]; /* clauses of suspended tasks, by source */
  size_t tasks;                        /* tasks that have not ended */
  uint64_t spawned;
  Nesting nesting;
  Hooks hooks;
  Clock clock;
  Nanoseconds turn_time; /* the clock as this turn began */
  Timers timers;

  LoopOptions options;
  uint64_t random;       /* the state of loop_random */
  Group *root;           /* the outermost run; NULL while stopped */
  Scope *foreground;     /* if set, a deadlock cancels this scope alone: a line at the prompt */
  uint32_t daemon_jumps; /* jumps of virtual time since any but a daemon ran */
  int exit_status;       /* set by loop_request_exit, else -1 */
  bool is_hosted;        /* the host steps the loop, and has the thread in between */
  bool host_wakes_tasks; /* so that tasks which all wait are no deadlock */
  bool is_worker;        /* the state belongs to a worker, where no loop may start */
  bool is_closed;
  bool is_abandoned; /* the process exits next, so closing waits for nothing */
  struct Instrument *instruments;
  Reports reports;

  lua_State *host;    /* the thread that drives the loop */
  lua_State *scratch; /* a stack for the scheduler's own use, empty between uses */
  int *spare_threads; /* registry slots of coroutines that await reuse */
  size_t spare_thread_count;
  Block *spare_blocks;
  void *reserve; /* see reserve.h */
  List exit_hooks;

  uv_loop_t *uv; /* NULL until loop_open_io; its `data` is not lull's to use */
  Inbox *inbox;
  Alarm alarm;
  uv_prepare_t before_poll;
  uv_loop_t own_uv;
};

#endif

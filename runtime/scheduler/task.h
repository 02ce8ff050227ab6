/* A task is a coroutine that the loop resumes, with a place in the tree of scopes. */
#ifndef LULL_RUNTIME_SCHEDULER_TASK_H
#define LULL_RUNTIME_SCHEDULER_TASK_H

#include "runtime/scheduler/scope.h"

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
  TASK_NAME,        /* a string, or its function */
  TASK_SPAWNER,     /* the function that spawned it, or nil */
  TASK_VALUES = TASK_SPAWNER
};

/* A task's place in one line of waiters. */
typedef struct Clause {
  Link link;
  Task *task;
  struct Clause *next; /* of the same wait */
} Clause;

/* See wait.h. `kind`, `subject` and `outcome` hold until the task's next wait. */
typedef struct Wait {
  const struct WaitKind *kind;
  void *subject;
  Clause clause;
  Timer timer;
  Nanoseconds since; /* the turn in which it began */
} Wait;

/* Told once, when a task ends. `ended` may only wake or cancel; it returns whether somebody is
 * going to look at the task's failure. */
typedef struct Watcher {
  struct Watcher *next;
  bool (*ended)(struct Watcher *watcher);
} Watcher;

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
  bool awaited : 1; /* its failure has reached somebody */
  bool warned : 1;  /* about swallowing a cancellation */
  int slot;         /* keeps the userdata alive while the task lives or is unawaited; else 0 */
  Wait wait;
  Scope own_scope;
  Link sibling; /* in its group's `children`, then perhaps in its `unawaited` */
  List awaiters;
  Watcher *watchers;
  uint32_t number; /* in order of spawning, from 1 in each run */
  int spawn_line;
  /* Its name, for when Lua cannot be asked: the given one with line 0, or the `source` and line of
   * its function, or else of its spawning; or NULL. */
  const char *label;
  int label_line;
};

static inline bool task_has_ended(const Task *task) { return task->state >= TASK_DONE; }

static inline bool task_is_cancelled(const Task *task) { return task->scope->cancelled_by != NULL; }

/* Starts the task whose fresh userdata is on top of the stack, as a child of `group`. Its function
 * and arguments are the `count` values from `first` on, which stay where they are. May raise, and
 * the task then never runs. */
void task_start(lua_State *L, Group *group, int first, int count, bool daemon);

/* Harmless on a task that has ended. */
void task_cancel(Task *task);

void task_watch(Task *task, Watcher *watcher);

/* Pushes the userdata of a task that is live or unawaited. Never raises. */
void task_push(lua_State *L, const Task *task);

/* For the ended task at `index`: pushes its results and returns their count, or raises its error,
 * which then counts as awaited. */
int task_push_outcome(lua_State *L, int index);

/* Spares the run from raising the failure of `task`. Needs two free stack slots. */
void task_mark_awaited(lua_State *L, Task *task);

/* Push and return text about the task at `index`: its name, and "file:line" of its spawning or
 * NULL, with nil pushed. May raise. */
const char *task_push_name(lua_State *L, int index);
const char *task_push_spawn_site(lua_State *L, int index);

/* For the loop: runs a ready task until it waits or ends. */
void task_resume(Task *task);

#endif

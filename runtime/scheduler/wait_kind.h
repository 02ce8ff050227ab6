/* What a waiting call tells the scheduler and the reports about its wait. See wait.h. */
#ifndef LULL_RUNTIME_SCHEDULER_WAIT_KIND_H
#define LULL_RUNTIME_SCHEDULER_WAIT_KIND_H

#include "runtime/scheduler/types.h"

/* Outcomes below zero are the runtime's. A waker may give any from 0 to 127. */
enum { OUTCOME_DEADLINE = -1, OUTCOME_CANCELLED = -2 };

/* What reports call an object: its given name if `line` is 0, and else the place that made it. */
typedef struct ObjectName {
  const char *noun; /* "queue" */
  const char *text; /* or NULL */
  int line;
} ObjectName;

/* What could end a wait, for reports and for the search for stuck tasks. A clause of SOURCE_TASK is
 * taken to be stuck if its holder cannot run, and no task that can run reaches its key. */
typedef struct WaitFacts {
  const ObjectName *name;
  const void *key; /* a userdata: whoever has it can end the wait */
  /* For a wait for several tasks: the nth from 0, or NULL; and how many of them must end. */
  Task *(*nth_task)(const Clause *clause, size_t nth);
  size_t needed;
  bool cancels_rest;
  /* If nothing is going to end the wait: why, in a sentence; and the task to blame, or NULL. With a
   * key as well, it holds only if nobody reaches that. */
  const char *obstacle;
  const Task *culprit;
} WaitFacts;

typedef struct WaitKind {
  const char *name; /* completes "waiting for ...": "an item from a queue" */
  WaitSource source;
  /* A task that was woken, and then cancelled before it resumed, still finishes this wait. */
  bool hands_over;
  /* Cancellation neither ends this wait nor is raised by it. */
  bool uninterruptible;
  /* Except by a deadlock that nothing else can break. For a wait that may be part of a cycle. */
  bool is_last_resort;
  /* The name says little, so the dump adds those of the further clauses. */
  bool shows_clauses;
  /* Delivers the result. Runs in the task, on the waiting function's stack, and returns as that
   * function would. It may raise or wait again. NULL returns nothing. */
  int (*finish)(lua_State *L, Task *task);
  /* Optional. Runs when the clause is withdrawn without having fired. Like a callback, it may not
   * call Lua. */
  void (*undo)(Clause *clause);
  /* For observers alone, in place of waking a task. It may only wake or cancel. Returns whether a
   * task is going to look at what has happened. */
  bool (*observe)(Clause *clause);
  /* Optional, for reports: the task that holds what the clause waits for, or NULL. */
  Task *(*holder)(const Clause *clause);
  /* Optional. Fills in the facts, which start as zeroes. It must not allocate. While the task is
   * TASK_WAITING it may read the task's stack, by way of loop_scratch; after that, only `name` is
   * wanted. */
  void (*describe)(const Clause *clause, WaitFacts *facts);

  /* Optional, for the report of a deadlock: what has likely been forgotten. */
  const char *help;
} WaitKind;

#endif

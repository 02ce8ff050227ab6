/* The live tasks as a tree of rows, which stays short however many tasks there are: many alike
 * tasks share a row, and below some depth the tree is flat. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_TASK_TREE_H
#define LULL_RUNTIME_DIAGNOSTICS_TASK_TREE_H

#include "runtime/scheduler/task.h"

#define TASK_TREE_MAX_DEPTH 12
#define TASK_TREE_MAX_ALIKE 10 /* so many alike tasks still have a row each */
#define SAMPLE_SIZE 3

/* The first few of a set of tasks. */
typedef struct Sample {
  Task *tasks[SAMPLE_SIZE];
  int count;
  bool has_more;
} Sample;

/* Tasks are alike when their parents are, and they were spawned at the same line and do the same
 * at the same line. Their names may differ. */
typedef struct Row {
  struct Row *parent, *first_child, *last_child, *next;
  size_t count;
  Sample tasks, holders;
  Nanoseconds first_since, last_since; /* when their waits began */
  bool is_flattened;                   /* they lie at any depth under the parent */
} Row;

typedef bool TaskFilter(const Task *task);

/* Returns a row of no tasks whose children are the outermost tasks at or under `top` that the
 * filter includes, and pushes a value that keeps the rows alive. Takes linear time. May raise. The
 * collector must be stopped for as long as the rows are used, because a finalizer could change the
 * tasks. */
Row *task_tree_push(lua_State *L, Scope *top, TaskFilter *includes);

/* Whether a shield keeps a cancellation from the task. */
static inline bool task_tree_is_shielded(const Task *task) {
  return task->own_scope.cancelled_by != NULL && !task_is_cancelled(task);
}

/* Finds the line of the user's code at which a live task stands. Allocates nothing. */
bool task_tree_find_site(const Task *task, lua_Debug *frame);

/* A task's name: "text", or "text:line" if `line` is above 0. */
typedef struct Label {
  char text[96];
  int line;
} Label;

/* For when Lua cannot be asked: in a signal handler, or of a task that has ended. */
void task_tree_copy_label(Label *label, const Task *task);

#endif

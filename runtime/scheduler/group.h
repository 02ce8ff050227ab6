/* A group is a block that owns tasks, and is not left until they have ended. */
#ifndef LULL_RUNTIME_SCHEDULER_GROUP_H
#define LULL_RUNTIME_SCHEDULER_GROUP_H

#include "runtime/scheduler/scope.h"

/* A group lives in a userdata with these user values. */
enum { GROUP_FAILURE = 1, GROUP_MAIN, GROUP_VALUES = GROUP_MAIN };

struct Group {
  const void *type; /* the bindings' tag */
  Block block;
  Loop *loop;
  List children;
  List unawaited; /* of a run: tasks that failed and have not been awaited */
  List waiters;   /* the task that waits to leave */
  Task *main;     /* of a run: the task whose failure is the run's */
  size_t workers; /* the body, and the children that are not daemons */
  int slot;       /* keeps the userdata alive while the group is open; else 0 */
  bool failed;    /* GROUP_FAILURE holds the first failure */
  bool cut_short; /* a cancellation ended the body */
  bool deadlocked;
};

static inline Group *group_of_scope(Scope *scope) {
  return CONTAINER_OF(scope, Group, block.scope);
}

static inline bool group_is_open(const Group *group) { return group->slot != 0; }

/* Opens the group on top of the stack in the running task, or as the outermost run if there is
 * none. Its body counts as at work until group_end_body. May raise, before any change. */
void group_open(lua_State *L, Loop *loop, ScopeKind kind);
void group_end_body(Group *group);

/* Closes a group that has no children left. Never raises. */
void group_close(Group *group);

/* Pops a failure and cancels the group. The first failure is kept; later ones are printed. */
void group_fail(lua_State *L, Group *group);

/* The run that a task spawned in `scope` belongs to. */
Group *group_enclosing_run(Scope *scope);

/* For task.c. */
void group_add_child(Group *group, Task *task);
void group_abandon(lua_State *L, Group *group, Group *heir);
void group_remove_child(lua_State *L, Group *group, Task *task, bool watched);

#endif

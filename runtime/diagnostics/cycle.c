/* A depth-first search, on a path of its own: a chain of waits may be as long as there are tasks.
 */
#include "runtime/diagnostics/cycle.h"

#include <lauxlib.h>

#include "runtime/diagnostics/wait_graph.h"
#include "runtime/scheduler/group.h"

/* Following a select takes time in proportion to the square of its arguments. */
#define MOST_SELECTED 64

/* A table on top of the stack marks each task that was met: with its place on the path, counted
 * from 1, or as cleared. */
enum { UNMET = 0, CLEARED = -1 };

static lua_Integer mark_of(lua_State *L, const Task *task) {
  lua_rawgetp(L, -1, task);
  lua_Integer mark = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return mark;
}

static void set_mark(lua_State *L, const Task *task, lua_Integer mark) {
  lua_pushinteger(L, mark);
  lua_rawsetp(L, -2, task);
}

/* The nth task that a select waits for. NULL if anything else could end that wait. */
static Task *nth_selected(const Task *task, size_t nth) {
  Task *found = NULL;
  size_t count = 0;
  for (const Clause *clause = task->wait.own.next; clause != NULL; clause = clause->next) {
    if (clause->kind->holder == NULL || count == MOST_SELECTED) return NULL;
    if (count++ == nth) found = clause->kind->holder(clause);
  }
  return timer_is_running(&task->wait.timer) ? NULL : found;
}

/* Of the tasks that `task` waits for: the nth, which follows `previous`; NULL at the end. */
static Task *next_awaited(const Task *task, size_t nth, const Task *previous) {
  const Clause *own = &task->wait.own;
  if (task->state != TASK_WAITING) return NULL;
  if (own->kind->holder != NULL) return nth > 0 ? NULL : own->kind->holder(own);
  Group *group = wait_group_of(task);
  if (group == NULL) {
    WaitFacts facts = wait_facts_of(own);
    return facts.nth_task != NULL ? facts.nth_task(own, nth) : nth_selected(task, nth);
  }
  Link *link = previous != NULL ? previous->sibling.next : group->children.next;
  for (; link != &group->children; link = link->next) {
    Task *child = CONTAINER_OF(link, Task, sibling);
    if (!child->daemon) return child;
  }
  return NULL;
}

/* `tries` counts, for each task on the path, the tasks that were tried after it. */
static Cycle search(lua_State *L, Task **path, size_t *tries, Task *next) {
  size_t length = 0;
  do {
    lua_Integer mark = next != NULL ? mark_of(L, next) : CLEARED;
    if (mark > 0) return (Cycle){path + mark - 1, length - (size_t)mark + 1};
    Task *tried = mark == UNMET ? NULL : next;
    if (mark == UNMET) {
      tries[length] = 0;
      path[length++] = next;
      set_mark(L, next, (lua_Integer)length);
    } else if (next == NULL && length > 0) {
      tried = path[--length];
      set_mark(L, tried, CLEARED);
    }
    if (length > 0) next = next_awaited(path[length - 1], tries[length - 1]++, tried);
  } while (length > 0);
  return (Cycle){0};
}

/* The tasks on a path are distinct, and all but the last are live. */
Cycle cycle_push(lua_State *L, Loop *loop, Scope *top, TaskFilter *includes) {
  luaL_checkstack(L, 3, NULL);
  size_t most = loop->tasks + 1;
  Task **path = (Task **)lua_newuserdatauv(L, most * (sizeof(Task *) + sizeof(size_t)), 0);
  size_t *tries = (size_t *)(path + most);
  lua_newtable(L);
  Cycle cycle = {0};
  for (Scope *scope = top; scope != NULL && cycle.count == 0; scope = scope_walk(scope, top, true))
    if (scope->kind == SCOPE_TASK && includes(scope->task))
      cycle = search(L, path, tries, scope->task);
  lua_pop(L, 1);
  return cycle;
}

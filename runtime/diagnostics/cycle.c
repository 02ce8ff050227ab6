/* A depth-first search, on a path of its own: a chain of waits may be as long as there are tasks.
 */
#include "runtime/diagnostics/cycle.h"

#include <lauxlib.h>

#include "runtime/scheduler/group.h"
#include "runtime/scheduler/wait.h"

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

static Group *awaited_group(const Task *task) {
  if (!scope_is_group(task->scope)) return NULL;
  Group *group = group_of_scope(task->scope);
  return task->wait.own.subject == group || task->scope->kind == SCOPE_JOBS ? group : NULL;
}

/* Of the tasks that `task` waits for: the first, or the one after `previous`; NULL at the end. */
static Task *next_awaited(const Task *task, const Task *previous) {
  if (task->state != TASK_WAITING) return NULL;
  if (task->wait.own.kind->holder != NULL)
    return previous ? NULL : task->wait.own.kind->holder(&task->wait.own);
  Group *group = awaited_group(task);
  if (group == NULL) return NULL;
  Link *link = previous != NULL ? previous->sibling.next : group->children.next;
  for (; link != &group->children; link = link->next) {
    Task *child = CONTAINER_OF(link, Task, sibling);
    if (!child->daemon) return child;
  }
  return NULL;
}

static Cycle search(lua_State *L, Task **path, Task *next) {
  size_t length = 0;
  do {
    lua_Integer mark = next != NULL ? mark_of(L, next) : CLEARED;
    if (mark > 0) return (Cycle){path + mark - 1, length - (size_t)mark + 1};
    Task *tried = mark == UNMET ? NULL : next;
    if (mark == UNMET) {
      path[length++] = next;
      set_mark(L, next, (lua_Integer)length);
    } else if (next == NULL && length > 0) {
      tried = path[--length];
      set_mark(L, tried, CLEARED);
    }
    if (length > 0) next = next_awaited(path[length - 1], tried);
  } while (length > 0);
  return (Cycle){0};
}

/* The tasks on a path are distinct, and all but the last are live. */
Cycle cycle_push(lua_State *L, Loop *loop, Scope *top) {
  luaL_checkstack(L, 3, NULL);
  Task **path = (Task **)lua_newuserdatauv(L, (loop->tasks + 1) * sizeof(Task *), 0);
  lua_newtable(L);
  Cycle cycle = {0};
  for (Scope *scope = top; scope != NULL && cycle.count == 0; scope = scope_walk(scope, top, true))
    if (scope->kind == SCOPE_TASK) cycle = search(L, path, scope->task);
  lua_pop(L, 1);
  return cycle;
}

#include "runtime/scheduler/task.h"

#include <lauxlib.h>

#include "runtime/base/weak_table.h"

/* In the registry: a table whose weak keys are the tasks that have SLOT_WEAK. */
static const char weak_tasks_key = 0;

/* Only a dump and the end of a run ask for one of these, and only for the first few. A weak value
 * would be quicker to find, but is cleared before the finalizer that takes it off its run's list.
 */
static void push_weak_task(lua_State *L, const Task *task) {
  lua_State *scratch = task->loop->scratch;
  lua_rawgetp(scratch, LUA_REGISTRYINDEX, &weak_tasks_key);
  lua_pushnil(scratch);
  while (lua_next(scratch, -2) && lua_touserdata(scratch, -2) != task) lua_pop(scratch, 1);
  lua_pop(scratch, 1);
  lua_remove(scratch, -2);
  lua_xmove(scratch, L, 1);
}

void task_push(lua_State *L, const Task *task) {
  if (task->slot != SLOT_WEAK)
    lua_rawgeti(L, LUA_REGISTRYINDEX, task->slot);
  else
    push_weak_task(L, task);
}

void task_push_weak_set(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &weak_tasks_key) != LUA_TNIL) return;
  lua_pop(L, 1);
  weak_table_push(L, "k");
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &weak_tasks_key);
}

const char *task_push_spawn_site(lua_State *L, int index) {
  const Task *task = lua_touserdata(L, index);
  if (lua_getiuservalue(L, index, TASK_SPAWNER) != LUA_TSTRING) return NULL;
  lua_pushfstring(L, "%s:%d", lua_tostring(L, -1), task->spawn_line);
  lua_remove(L, -2);
  return lua_tostring(L, -1);
}

const char *task_push_name(lua_State *L, int index) {
  const Task *task = lua_touserdata(L, index);
  if (task->label == NULL) return lua_pushliteral(L, "?");
  if (!task->is_named) return lua_pushfstring(L, "%s:%d", task->label, task->label_line);
  lua_getiuservalue(L, index, TASK_NAME);
  return lua_tostring(L, -1);
}

void task_mark_awaited(lua_State *L, Task *task) {
  task->awaited = true;
  list_remove(&task->sibling);
  if (task->slot == 0 || task->thread != NULL) return;
  if (task->slot != SLOT_WEAK) luaL_unref(L, LUA_REGISTRYINDEX, task->slot);
  task->slot = 0;
}

static const char outside_locals_key = 0;

void task_push_locals(lua_State *L, const Loop *loop) {
  if (loop->current == NULL) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &outside_locals_key);
    return;
  }
  task_push(L, loop->current);
  lua_getiuservalue(L, -1, TASK_LOCALS);
  lua_remove(L, -2);
}

void task_set_locals(lua_State *L, Loop *loop) {
  if (loop->current == NULL) {
    lua_rawsetp(L, LUA_REGISTRYINDEX, &outside_locals_key);
    return;
  }
  loop->current->has_locals = !lua_isnil(L, -1);
  task_push(L, loop->current);
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, TASK_LOCALS);
  lua_pop(L, 1);
}

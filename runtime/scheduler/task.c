#include "runtime/scheduler/task.h"

#include <lauxlib.h>

#include "runtime/base/traceback.h"

void task_push(lua_State *L, const Task *task) { lua_rawgeti(L, LUA_REGISTRYINDEX, task->slot); }

const char *task_push_spawn_site(lua_State *L, int index) {
  const Task *task = lua_touserdata(L, index);
  if (lua_getiuservalue(L, index, TASK_SPAWNER) != LUA_TFUNCTION) return NULL;
  lua_Debug function;
  lua_getinfo(L, ">S", &function);
  return lua_pushfstring(L, "%s:%d", function.short_src, task->spawn_line);
}

/* A task whose function is not the user's is known by where it was spawned. */
const char *task_push_name(lua_State *L, int index) {
  index = lua_absindex(L, index);
  if (lua_getiuservalue(L, index, TASK_NAME) == LUA_TSTRING) return lua_tostring(L, -1);
  if (traceback_replace_by_definition(L) != NULL) return lua_tostring(L, -1);
  lua_pop(L, 1);
  if (task_push_spawn_site(L, index) != NULL) return lua_tostring(L, -1);
  lua_pop(L, 1);
  return lua_pushliteral(L, "?");
}

void task_mark_awaited(lua_State *L, Task *task) {
  task->awaited = true;
  list_remove(&task->sibling);
  if (task->slot == 0 || task->thread != NULL) return;
  luaL_unref(L, LUA_REGISTRYINDEX, task->slot);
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

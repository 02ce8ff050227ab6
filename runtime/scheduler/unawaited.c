#include "runtime/scheduler/unawaited.h"

#include <inttypes.h>
#include <lauxlib.h>

#include "runtime/base/report.h"
#include "runtime/scheduler/failure.h"

/* The first few stay whole, for a dump to show. */
#define KEPT_FAILURES 32

/* A watch is a userdata that only its task keeps alive, so its finalizer tells that the program has
 * dropped the task. Its user value is the task. */
typedef struct Watch {
  uint64_t place; /* see Group.first_dropped */
} Watch;

static Group *run_of(const Task *task) { return group_of_scope(task->own_scope.parent); }

static void forget(Task *task) {
  if (list_is_empty(&task->sibling)) return;
  run_of(task)->forgotten++;
  list_remove(&task->sibling);
  task->slot = 0;
}

/* Makes the task on top the run's GROUP_DROPPED. */
static void keep(lua_State *L, Group *run, uint64_t place) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, run->slot);
  if (lua_getiuservalue(L, -1, GROUP_DROPPED) != LUA_TNIL) forget(lua_touserdata(L, -1));
  lua_pushvalue(L, -3);
  lua_setiuservalue(L, -3, GROUP_DROPPED);
  run->first_dropped = place;
}

static int on_dropped(lua_State *L) {
  const Watch *watch = lua_touserdata(L, 1);
  lua_getiuservalue(L, 1, 1);
  Task *task = lua_touserdata(L, -1);
  if (task == NULL || list_is_empty(&task->sibling)) return 0;
  Group *run = run_of(task);
  if (run->slot == 0) { /* the run is about to settle: keep the task until the next collection */
    lua_getmetatable(L, 1);
    lua_setmetatable(L, 1);
  } else if (run->first_dropped == 0 || watch->place < run->first_dropped) {
    keep(L, run, watch->place);
  } else {
    forget(task);
  }
  return 0;
}

static int add_watch(lua_State *L) {
  enum { TASK = 1, SET, KEY, WATCH };
  Task *task = lua_touserdata(L, TASK);
  task_push_weak_set(L);
  lua_pushvalue(L, TASK);
  Watch *watch = lua_newuserdatauv(L, sizeof *watch, 1);
  if (luaL_newmetatable(L, "lull.Watch")) {
    lua_pushcfunction(L, on_dropped);
    lua_setfield(L, -2, "__gc");
  }
  lua_setmetatable(L, WATCH);
  if (list_is_empty(&task->sibling)) return 0; /* a finalizer has just awaited it */
  lua_pushvalue(L, KEY);
  lua_pushvalue(L, WATCH);
  lua_rawset(L, SET);
  lua_pushvalue(L, TASK);
  lua_setiuservalue(L, WATCH, 1);
  watch->place = run_of(task)->reported;
  luaL_unref(L, LUA_REGISTRYINDEX, task->slot);
  task->slot = SLOT_WEAK;
  return 0;
}

void unawaited_weaken(Task *task) {
  if (list_is_empty(&task->sibling) || task->slot == SLOT_WEAK) return;
  lua_State *L = task->loop->scratch;
  int top = lua_gettop(L);
  lua_pushcfunction(L, add_watch);
  task_push(L, task);
  lua_getiuservalue(L, -1, TASK_CONTENT);
  bool was_printed = failure_was_printed(L, -1);
  lua_pop(L, 1);
  if (was_printed && ++run_of(task)->reported > KEPT_FAILURES)
    (void)lua_pcall(L, 1, 0, 0); /* if it fails, the task is kept as before */
  lua_settop(L, top);
}

/* A watch would keep its task alive for one collection more than the program does. */
static void drop_idle_watches(lua_State *L) {
  task_push_weak_set(L);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (((const Task *)lua_touserdata(L, -2))->slot == SLOT_WEAK) continue;
    lua_pushnil(L);
    lua_setiuservalue(L, -2, 1);
  }
  lua_pop(L, 1);
}

bool unawaited_settle(lua_State *L, Group *run, bool wants_first) {
  bool has_pushed = false;
  uint64_t count = run->forgotten;
  for (; !list_is_empty(&run->unawaited); count++) {
    Task *task = CONTAINER_OF(run->unawaited.next, Task, sibling);
    bool is_raised = wants_first && !has_pushed;
    if (!is_raised && task->slot == SLOT_WEAK) {
      task_mark_awaited(L, task);
      continue;
    }
    task_push(L, task);
    task_mark_awaited(L, task);
    lua_getiuservalue(L, -1, TASK_CONTENT);
    lua_remove(L, -2);
    has_pushed |= is_raised;
    if (is_raised) continue;
    failure_print(L, -1, "nobody awaited this task");
    lua_pop(L, 1);
  }
  if (run->reported > KEPT_FAILURES) drop_idle_watches(L);
  if (run->forgotten > 0) report("%" PRIu64 " tasks failed, and nobody awaited them", count);
  return has_pushed;
}

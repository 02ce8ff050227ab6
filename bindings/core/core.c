/* "native.core": what lull's own Lua modules need, and scripts do not get. */
#include "bindings/core/arguments.h"
#include "bindings/core/join_set.h"
#include "bindings/core/openers.h"
#include "bindings/core/tasks.h"
#include "runtime/base/text.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/wait.h"

#define NOTE_COLUMNS 96

/* Raises the message at the user's line. */
static int misuse(lua_State *L) { raise_misuse(L, "%s", luaL_checkstring(L, 1)); }

/* Raises, in the name of the given function, unless a wait is possible here. */
static int check_can_wait(lua_State *L) {
  if (!wait_is_possible(L, loop_of(L))) wait_refuse(L, loop_of(L), luaL_checkstring(L, 1));
  return 0;
}

static int is_callable(lua_State *L) {
  lua_pushboolean(L, value_is_callable(L, 1));
  return 1;
}

static int call_hint(lua_State *L) {
  argument_push_call_hint(L, luaL_checkstring(L, 1));
  return 1;
}

/* In a `<close>` handler: adds a note to the failure that is unwinding to the innermost scope. */
static int annotate(lua_State *L) {
  size_t size = 0;
  const char *text = luaL_checklstring(L, 1, &size);
  const Task *task = loop_current(loop_of(L));
  if (task == NULL || task->scope->failure == 0) return 0;
  char line[4 * NOTE_COLUMNS];
  text_fit(line, sizeof line, NOTE_COLUMNS, text, size);
  lua_rawgeti(L, LUA_REGISTRYINDEX, task->scope->failure);
  failure_add_note(L, -1, line);
  return 0;
}

/* The "file:line" where a function of the user's was defined, or nil. */
static int definition(lua_State *L) {
  lua_settop(L, 1);
  traceback_replace_by_definition(L);
  return 1;
}

/* The results or the error of a task that has ended, with no wait. */
static int outcome(lua_State *L) {
  if (!task_has_ended(object_check(L, 1, &task_type))) argument_error(L, 1, "it has not ended");
  return task_push_outcome(L, 1);
}

/* Whether the task is a daemon, or under one. */
static int is_daemon(lua_State *L) {
  const Task *task = object_check(L, 1, &task_type);
  lua_pushboolean(L, task->background);
  return 1;
}

/* Whether a live task, or any scope around it, has been cancelled; shields do not count. */
static int is_cancelled(lua_State *L) {
  const Task *task = object_check(L, 1, &task_type);
  const Scope *scope = task_has_ended(task) ? NULL : &task->own_scope;
  while (scope != NULL && !scope->cancelled) scope = scope->parent;
  lua_pushboolean(L, scope != NULL);
  return 1;
}

/* A list of the tasks of the enclosing run, and all below them. */
static int live_tasks(lua_State *L) {
  tasks_push_list(L, group_enclosing_run(wait_check(L)->scope));
  return 1;
}

/* From 0 up to 1. It follows the run's seed, and leaves the script's math.random alone. */
static int random_fraction(lua_State *L) {
  lua_pushnumber(L, (lua_Number)(loop_random(loop_of(L)) >> 11) * 0x1p-53);
  return 1;
}

int open_core(lua_State *L) {
  static const luaL_Reg functions[] = {{"misuse", misuse},
                                       {"check_can_wait", check_can_wait},
                                       {"is_callable", is_callable},
                                       {"call", function_call},
                                       {"definition", definition},
                                       {"outcome", outcome},
                                       {"is_daemon", is_daemon},
                                       {"is_cancelled", is_cancelled},
                                       {"live_tasks", live_tasks},
                                       {"job_group", groups_call_for_jobs},
                                       {"join_set", join_set_new},
                                       {"random", random_fraction},
                                       {"call_hint", call_hint},
                                       {"annotate", annotate},
                                       {"completions", completions_new},
                                       {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  object_push_methods_metatable(L);
  lua_setfield(L, -2, "methods_metatable");
  return 1;
}

/* lull.spawn, lull.current and the methods of a Task. */
#include "bindings/core/tasks.h"

#include "bindings/core/arguments.h"
#include "bindings/core/choice.h"
#include "bindings/core/openers.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/base/values.h"
#include "runtime/diagnostics/cpu_time.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/step.h"
#include "runtime/scheduler/unawaited.h"
#include "runtime/scheduler/wait.h"

/* Makes the spawn site the task's label, and returns the `source` of its chunk or NULL. A task that
 * lull's own code spawns, with no user's frame above, is blamed on the same line as the task it
 * came from. It keeps the names of files and never a function, which would keep its upvalues. */
static const char *note_spawn_site(lua_State *L, Task *task, const Task *spawner) {
  lua_Debug frame;
  bool has_caller = traceback_find_caller(L, 1, &frame);
  if (has_caller) {
    task->label = lua_pushstring(L, frame.short_src);
    task->spawn_line = frame.currentline;
  } else if (spawner != NULL) {
    task_push(L, spawner);
    lua_getiuservalue(L, -1, TASK_SPAWNER);
    lua_remove(L, -2);
    task->label = lua_tostring(L, -1);
    task->spawn_line = spawner->spawn_line;
  } else {
    return NULL;
  }
  task->label_line = task->spawn_line;
  lua_setiuservalue(L, -2, TASK_SPAWNER);
  return has_caller ? frame.source : NULL;
}

/* A task with no name, whose function is not the user's, stays known by its spawn site. */
static void note_name(lua_State *L, Task *task, int options, int function, const char *source) {
  lua_Debug definition;
  if (options != 0 && option_push(L, options, "name", LUA_TSTRING)) {
    task->is_named = true;
    task->label = lua_tostring(L, -1);
    task->label_line = 0;
  } else if (traceback_find_definition(L, function, &definition)) {
    task->label_line = definition.linedefined;
    if (definition.source == source) return;
    task->label = lua_pushstring(L, definition.short_src);
  } else {
    return;
  }
  lua_setiuservalue(L, -2, TASK_NAME);
}

Task *tasks_spawn(lua_State *L, Group *group, int first) {
  static const char *const known[] = {"name", "daemon", NULL};
  int options = 0;
  bool daemon = false;
  if (lua_type(L, first) != LUA_TFUNCTION) {
    if (lua_istable(L, first) && !value_is_callable(L, first)) options = first++;
    /* A table with nothing after it is more likely the result of a call than options. */
    if (options != 0 && (!lua_isnone(L, first) || lua_rawlen(L, options) > 0))
      argument_options(L, options, known);
    argument_callable(L, first);
    daemon = options != 0 && option_boolean(L, options, "daemon", false);
  }
  int count = lua_gettop(L) - first + 1;
  Task *task = object_new(L, &task_type, sizeof *task, TASK_VALUES);
  note_name(L, task, options, first, note_spawn_site(L, task, loop_current(group->loop)));
  task_start(L, group, first, count, daemon);
  return task;
}

/* Filling a table runs no finalizer, so the tree stays as it is during the walk. */
void tasks_push_list(lua_State *L, Group *group) {
  lua_newtable(L);
  Scope *top = group != NULL ? &group->block.scope : NULL;
  lua_Integer count = 0;
  for (Scope *scope = top; scope != NULL; scope = scope_walk(scope, top, true)) {
    if (scope->kind != SCOPE_TASK) continue;
    task_push(L, scope->task);
    lua_rawseti(L, -2, ++count);
  }
}

/* Code that the loop runs between tasks, such as a finalizer, spawns into the outermost run. */
static int spawn(lua_State *L) {
  Loop *loop = loop_of(L);
  Group *run =
      loop_current(loop) != NULL ? group_enclosing_run(loop_current(loop)->scope) : loop_root(loop);
  if (run == NULL) loop_refuse_in_worker(L, loop, "spawn", "be called");
  if (run == NULL)
    raise_misuse(L, "'spawn' cannot be called outside a task: call it under lull.run");
  tasks_spawn(L, run, 1);
  return 1;
}

static int current(lua_State *L) {
  const Task *task = loop_current(loop_of(L));
  if (task != NULL)
    task_push(L, task);
  else
    lua_pushnil(L);
  return 1;
}

int task_push_outcome(lua_State *L, int index) {
  Task *task = lua_touserdata(L, index);
  if (task->state == TASK_CANCELLED)
    error_object_raise(L, "cancelled", "task '%s' was cancelled", task_push_name(L, index));
  lua_getiuservalue(L, index, TASK_CONTENT);
  if (task->state == TASK_DONE) return task->packed ? values_unpack(L) : task->has_result;
  task_mark_awaited(L, task);
  failure_raise(L);
}

static bool was_unseen_failure(const Task *task) {
  return task->state == TASK_FAILED && !task->awaited;
}

/* A failure that was spared printing for this waiter's sake is printed if the waiter leaves. */
static int finish_await(lua_State *L, Task *waiter) {
  int index = waiter->wait.fired->index;
  if (!task_is_cancelled(waiter)) return task_push_outcome(L, index);
  if (was_unseen_failure(wait_subject(waiter))) {
    lua_getiuservalue(L, index, TASK_CONTENT);
    failure_print(L, -1, "the task that was awaiting it has been cancelled");
    unawaited_weaken(wait_subject(waiter));
  }
  wait_raise_cancellation(L, waiter);
}

static Task *awaited_task(const Clause *clause) { return clause->subject; }

static const WaitKind await_wait = {
    .name = "a task to end", .hands_over = true, .finish = finish_await, .holder = awaited_task};

static int method_await(lua_State *L) {
  Task *task = object_check(L, 1, &task_type);
  if (task == loop_current(task->loop)) raise_misuse(L, "'await': a task cannot await itself");
  Task *waiter = wait_enter(L);
  if (task_has_ended(task)) return task_push_outcome(L, 1);
  return wait_on(L, waiter, &task->awaiters, &await_wait, task);
}

static int select_task(lua_State *L, int index, Choice *choice) {
  Task *task = lua_touserdata(L, index);
  if (task == loop_current(task->loop)) argument_error(L, index, "a task cannot wait for itself");
  if (task_has_ended(task)) return task_push_outcome(L, index);
  return select_wait(choice, &task->awaiters, &await_wait, task);
}

static int method_cancel(lua_State *L) {
  task_cancel(object_check(L, 1, &task_type));
  return 0;
}

static int method_done(lua_State *L) {
  lua_pushboolean(L, task_has_ended(object_check(L, 1, &task_type)));
  return 1;
}

static const char *status_of(const Task *task) {
  switch (task->state) {
  case TASK_DONE: return "done";
  case TASK_FAILED: return "failed";
  case TASK_CANCELLED: return "cancelled";
  default: return "pending";
  }
}

static int method_status(lua_State *L) {
  lua_pushstring(L, status_of(object_check(L, 1, &task_type)));
  return 1;
}

static int method_cpu_time(lua_State *L) {
  lua_pushnumber(L, seconds_from_nanoseconds(cpu_time_of(object_check(L, 1, &task_type))));
  return 1;
}

static int method_name(lua_State *L) {
  object_check(L, 1, &task_type);
  task_push_name(L, 1);
  return 1;
}

/* Of the coroutines between the innermost and the task's own, the task keeps no record. */
static void push_frames(lua_State *L, const Task *task) {
  if (task->state == TASK_FAILED) {
    lua_getiuservalue(L, 1, TASK_CONTENT);
    failure_push_traceback(L, -1);
    lua_pushstring(L, luaL_optstring(L, -1, ""));
  } else if (task_has_ended(task) || task->state == TASK_NEW) {
    lua_pushliteral(L, "");
  } else {
    traceback_push_frames(L, task->active, 0);
    if (task->active == task->thread) return;
    traceback_push_frames(L, task->thread, 0);
    lua_concat(L, 2);
  }
}

static int method_traceback(lua_State *L) {
  push_frames(L, object_check(L, 1, &task_type));
  lua_pushfstring(L, "stack traceback:%s", lua_tostring(L, -1));
  return 1;
}

static int task_to_string(lua_State *L) {
  const Task *task = object_check(L, 1, &task_type);
  lua_pushfstring(L, "lull.Task: %s (%s)", task_push_name(L, 1), status_of(task));
  return 1;
}

static const luaL_Reg methods[] = {{"await", method_await},         {"cancel", method_cancel},
                                   {"done", method_done},           {"status", method_status},
                                   {"name", method_name},           {"cpu_time", method_cpu_time},
                                   {"traceback", method_traceback}, {NULL, NULL}};
static const luaL_Reg metamethods[] = {{"__tostring", task_to_string}, {NULL, NULL}};
const ObjectType task_type = {
    .name = "lull.Task", .methods = methods, .metamethods = metamethods, .select = select_task};

void register_tasks(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"spawn", spawn}, {"current", current}, {"group", groups_call}, {NULL, NULL}};
  functions_register(L, functions);
}

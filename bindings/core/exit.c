#include "bindings/core/exit.h"

#include <limits.h>
#include <stdlib.h>

#include "bindings/core/arguments.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/reports.h"
#include "runtime/scheduler/run.h"
#include "runtime/scheduler/wait.h"

/* How often `<close>` handlers may call os.exit again. Lua does not count these calls for us. */
#define MOST_NESTED_EXITS 100

static int check_status(lua_State *L, lua_Integer least, lua_Integer most) {
  if (lua_isboolean(L, 1)) return lua_toboolean(L, 1) ? EXIT_SUCCESS : EXIT_FAILURE;
  return lua_isnoneornil(L, 1) ? EXIT_SUCCESS : (int)argument_integer(L, 1, least, most);
}

typedef struct Allocator {
  lua_Alloc allocate;
  void *data;
} Allocator;

static void *allocate_only(void *data, void *block, size_t old_size, size_t size) {
  const Allocator *allocator = data;
  return size > 0 ? allocator->allocate(allocator->data, block, old_size, size) : NULL;
}

/* Runs the `<close>` handlers of a task that is never going to be resumed. They cannot wait. */
static void close_variables(Task *task) {
  if (task == NULL || task_has_ended(task)) return;
  if (task->state == TASK_WAITING) wait_cancel(task); /* so that no waker uses its stack */
  task->active = task->thread;
  (void)lua_resetthread(task->thread); /* an error there is dropped, as in Lua */
}

/* Lua closes the variables of its main thread, and to a script the top of a task is one. */
static void close_tasks(Loop *loop, Task *current) {
  static _Thread_local int depth;
  if (loop_root(loop) == NULL || depth++ >= MOST_NESTED_EXITS) return;
  hook_follow(loop, NULL);
  close_variables(current);
  close_variables(loop_root(loop)->main);
}

/* Runs the finalizers, but frees nothing: other threads may still be using the state's memory. */
static _Noreturn void close_busy_state(lua_State *L, Loop *loop, int status) {
  Allocator allocator = {0};
  allocator.allocate = lua_getallocf(L, &allocator.data);
  lua_setallocf(L, allocate_only, &allocator);
  Task *current = loop_current(loop);
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *main_thread = lua_tothread(L, -1);
  loop_abandon(loop);
  close_tasks(loop, current);
  lua_close(main_thread);
  loop_exit_now(status);
}

/* With nothing in flight this is Lua's own exit, which runs a host's `atexit` handlers. */
void exit_process(lua_State *L, int status, bool close_state) {
  Loop *loop = loop_find(L);
  bool is_busy = loop_is_busy(loop);
  loop_run_exit_hooks(loop);
  if (status == EXIT_SUCCESS && loop_root(loop) != NULL && reports_count_fatal(loop) > 0)
    status = EXIT_FAILURE;
  if (is_busy && close_state) close_busy_state(L, loop, status);
  if (is_busy) loop_exit_now(status);
  if (close_state) lua_close(L);
  exit(status);
}

int exit_at_once(lua_State *L) {
  exit_process(L, check_status(L, INT_MIN, INT_MAX), lua_toboolean(L, 2));
}

/* It does not return, even under a shield. */
int exit_after_cleanup(lua_State *L) {
  int status = check_status(L, 0, UCHAR_MAX);
  Loop *loop = loop_of(L);
  loop_refuse_in_worker(L, loop, "exit", "be called");
  if (loop_root(loop) == NULL) exit_process(L, status, true);
  loop_request_exit(loop, status, false);
  if (loop_current(loop) == NULL) return 0;
  scope_push_cancellation(L, &loop_root(loop)->block.scope);
  return lua_error(L);
}

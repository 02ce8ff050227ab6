#include "runtime/scheduler/wait_errors.h"

#include <lauxlib.h>
#include <string.h>

#include "runtime/base/traceback.h"
#include "runtime/scheduler/cleanup.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/reports.h"
#include "runtime/scheduler/wait_kind.h"

#define MOST_SWALLOWED 100

/* A timeout names no more waits once its notes are this long. */
#define MOST_NOTE_BYTES 400

/* How far up the stack to look for the frame to blame. */
#define MOST_LEVELS 200

static bool is_protected_call(const lua_Debug *frame) {
  return *frame->what == 'C' && frame->name != NULL &&
         (strcmp(frame->name, "pcall") == 0 || strcmp(frame->name, "xpcall") == 0);
}

/* The place of the innermost call that Lua cannot yield across, as far as names tell. */
static const char *describe_barrier(lua_State *L) {
  lua_Debug frame;
  for (int level = 0; level < MOST_LEVELS && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sn", &frame);
    if (frame.name == NULL) continue;
    if (strcmp(frame.name, "__gc") == 0) return "in a __gc finalizer";
    if (strcmp(frame.namewhat, "hook") == 0) return "in a debug hook";
    if (*frame.what != 'C') continue;
    if (strcmp(frame.name, "sort") == 0) return "in a table.sort comparator";
    if (strcmp(frame.name, "gsub") == 0) return "in a string.gsub callback";
  }
  return "in a function that C code called";
}

void wait_refuse(lua_State *L, Loop *loop, const char *name) {
  loop_refuse_in_worker(L, loop, name, "wait");
  if (loop->root == NULL)
    raise_misuse(L, "'%s' cannot wait outside a task: call it under lull.run", name);
  if (loop->current == NULL || (hook_running(loop) == L && !lua_isyieldable(L)))
    raise_misuse(L, "'%s' cannot wait %s: Lua cannot yield across a C call%s", name,
                 describe_barrier(L),
                 loop->current == NULL ? ", and this is outside any task" : "");
  if (hook_running(loop) == L)
    raise_misuse(L,
                 "'%s' cannot wait: its coroutine was resumed %s, and Lua cannot yield across a "
                 "C call",
                 name, describe_barrier(loop->current->active));
  raise_misuse(L,
               "'%s' cannot wait in a coroutine that was resumed from C, or by a "
               "coroutine.resume or wrap taken before lull was loaded",
               name);
}

static int level_of_catcher(lua_State *L) {
  lua_Debug frame;
  for (int level = 0; level < MOST_LEVELS && lua_getstack(L, level, &frame); level++)
    if (lua_getinfo(L, "Sn", &frame) && is_protected_call(&frame)) return level;
  return 0;
}

static void warn_of_swallowing(lua_State *L, Task *task) {
  task->warned = true;
  task_push(L, task);
  const char *name = task_push_name(L, -1);
  const char *raised = traceback_push_line(L, 0);
  const char *caught = traceback_push_line(L, level_of_catcher(L));
  Report details = {.kind = REPORT_WARNING, .task = task};
  lua_Debug frame;
  if (traceback_find_caller(L, level_of_catcher(L), &frame)) {
    details.file = frame.short_src;
    details.line = frame.currentline;
  }
  reports_send(
      L, task->loop, &details,
      "warning: %s: task '%s' has swallowed its cancellation %d times, and cannot end while it "
      "does\n  the wait at %s raises it, and pcall catches it\n  use lull.try, which lets "
      "cancellation through",
      caught, name, MOST_SWALLOWED, raised);
  lua_pop(L, 4);
}

/* A task may have no line of the user's to stand at, as in `group:spawn(queue.get, queue)`. Leaves
 * values on the stack. */
static const char *find_place(lua_State *L, const Task *task) {
  lua_Debug frame;
  if (traceback_find_caller(L, 0, &frame) || traceback_find_caller(task->thread, 0, &frame))
    return lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
  task_push(L, task);
  const char *site = task_push_spawn_site(L, -1);
  return site != NULL ? site : "?";
}

/* Says what became of the task, which may have been stopped on its way into a wait. Leaves values
 * on the stack. */
static const char *describe_stop(lua_State *L, const Task *task, bool has_subject) {
  if (task->outcome != OUTCOME_CANCELLED && task->outcome != OUTCOME_DEADLINE) return "stopped";
  const WaitKind *kind = task->wait.own.kind;
  WaitFacts facts = {0};
  if (has_subject && kind->source == SOURCE_TASK && kind->describe != NULL)
    kind->describe(&task->wait.own, &facts);
  if (facts.name != NULL && facts.name->text != NULL && facts.name->line == 0)
    return lua_pushfstring(L, "waiting for %s '%s'", kind->name, facts.name->text);
  return lua_pushfstring(L, "waiting for %s", kind->name);
}

/* Notes in the timeout where it has stopped the running task, which may be a child of its own. */
static void note_wait(lua_State *L, const Task *task, Block *timeout, bool has_subject) {
  int top = lua_gettop(L);
  const char *notes = "";
  if (timeout->notes != 0) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, timeout->notes);
    notes = lua_tostring(L, -1);
  }
  if (strlen(notes) < MOST_NOTE_BYTES) {
    const char *note = lua_pushfstring(L, "\n  %s was %s at %s",
                                       task == timeout->scope.task ? "it" : "a task of it",
                                       describe_stop(L, task, has_subject), find_place(L, task));
    bool is_new = strstr(notes, note) == NULL;
    if (is_new && *notes != '\0') lua_pushfstring(L, "%s%s", notes, note);
    if (is_new && timeout->notes != 0)
      lua_rawseti(L, LUA_REGISTRYINDEX, timeout->notes);
    else if (is_new)
      timeout->notes = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  lua_settop(L, top);
}

static _Noreturn void raise_cancellation(lua_State *L, Task *task, bool has_subject) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  Scope *cause = task->scope->cancelled_by;
  if (cause->kind == SCOPE_TIMEOUT && (task->raises == 0 || block_around(cause)->notes == 0))
    note_wait(L, task, block_around(cause), has_subject);
  if (!task->warned && task->raises == MOST_SWALLOWED) warn_of_swallowing(L, task);
  scope_push_cancellation(L, task->scope->cancelled_by);
  cleanup_check(L, task->loop);
  if (task->raises <= MOST_SWALLOWED) task->raises++;
  lua_error(L);
  __builtin_unreachable();
}

void wait_raise_cancellation(lua_State *L, Task *task) { raise_cancellation(L, task, false); }

void wait_raise_on_resume(lua_State *L, Task *task) { raise_cancellation(L, task, true); }

#include "runtime/scheduler/step.h"

#include <lauxlib.h>
#include <stdlib.h>

#include "runtime/base/traceback.h"
#include "runtime/base/values.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/ready.h"
#include "runtime/scheduler/reserve.h"
#include "runtime/scheduler/resume_guard.h"
#include "runtime/scheduler/unawaited.h"
#include "runtime/scheduler/wait.h"

/* About 5 MiB of idle coroutines. Making one costs as much as the rest of a short task. */
#define MOST_SPARE_THREADS 4096

enum { BODY_TASK = 1, BODY_HANDLER };

/* Returns the task's content, and leaves the state it ends in as its outcome. */
static int finish_body(lua_State *L, int status, lua_KContext context) {
  Task *task = (Task *)context;
  if (status != LUA_OK && status != LUA_YIELD) {
    if (status == LUA_ERRMEM) reserve_give_up(task->loop);
    failure_resolve_scope(L, &task->own_scope);
    task->outcome = failure_is_cancellation(L, task->loop, -1) ? TASK_CANCELLED : TASK_FAILED;
    return 1;
  }
  int count = lua_gettop(L) - BODY_HANDLER;
  if (count == 0) lua_pushnil(L);
  if (count > 1) values_pack(L, count);
  task->has_result = count > 0;
  task->packed = count > 1;
  task->outcome = TASK_DONE;
  return 1;
}

/* Its arguments are the task, the message handler, the function and the function's own. */
static int run_body(lua_State *L) {
  lua_KContext task = (lua_KContext)lua_touserdata(L, BODY_TASK);
  int count = lua_gettop(L) - BODY_HANDLER - 1;
  return finish_body(L, lua_pcallk(L, count, LUA_MULTRET, BODY_HANDLER, task, finish_body), task);
}

/* Pushes a coroutine with room for `count` values, and returns the registry slot that holds it. */
static int take_thread(lua_State *L, Loop *loop, int count) {
  int slot = 0;
  if (loop->spare_thread_count > 0) {
    slot = loop->spare_threads[loop->spare_thread_count - 1];
    lua_rawgeti(L, LUA_REGISTRYINDEX, slot);
  } else {
    lua_newthread(L);
  }
  hook_pass_on(L, loop);
  if (count > LUA_MINSTACK && !lua_checkstack(lua_tothread(L, -1), count))
    raise_misuse(L, "too many arguments for a task");
  if (slot != 0) {
    loop->spare_thread_count--;
    return slot;
  }
  lua_pushvalue(L, -1);
  return luaL_ref(L, LUA_REGISTRYINDEX);
}

static void load_thread(lua_State *L, Task *task, int first, int count) {
  lua_pushcfunction(task->thread, run_body);
  lua_pushlightuserdata(task->thread, task);
  lua_pushcfunction(task->thread, failure_scope_handler);
  for (int index = first; index < first + count; index++) {
    lua_pushvalue(L, index);
    lua_xmove(L, task->thread, 1);
  }
}

static void enter_group(Group *group, Task *task, bool daemon) {
  const Task *host = group->block.scope.task;
  task->daemon = daemon;
  task->background = daemon || (host != NULL && host->background);
  task->scope = &task->own_scope;
  scope_init(task->scope, SCOPE_TASK, &group->block.scope, task);
  group_add_child(group, task);
}

static void inherit_locals(lua_State *L, Task *task) {
  task_push_locals(L, task->loop);
  task->has_locals = !lua_isnil(L, -1);
  lua_setiuservalue(L, -2, TASK_LOCALS);
}

void task_start(lua_State *L, Group *group, int first, int count, bool daemon) {
  Task *task = lua_touserdata(L, -1);
  Loop *loop = task->loop = group->loop;
  task->slot = take_thread(L, loop, count + 3);
  task->active = task->thread = lua_tothread(L, -1);
  lua_setiuservalue(L, -2, TASK_CONTENT);
  lua_pushvalue(L, -1);
  lua_rawseti(L, LUA_REGISTRYINDEX, task->slot);
  load_thread(L, task, first, count);
  if (loop->current == NULL || loop->current->has_locals) inherit_locals(L, task);
  list_init(&task->awaiters);
  wait_init(task);
  task->number = (uint32_t)++loop->spawned;
  if (++loop->tasks % RESERVE_TASKS == 0) reserve_take(loop);
  enter_group(group, task, daemon);
  ready_append(task);
  instruments_announce(loop, EVENT_SPAWNED, task);
}

/* Blocks are left open only by a coroutine that was reset behind lull's back. Their tasks pass to
 * the task's own group, cancelled. */
static void abandon_blocks(lua_State *L, Task *task) {
  Group *new_parent = group_of_scope(task->own_scope.parent);
  while (task->scope != &task->own_scope) {
    if (scope_is_group(task->scope))
      group_abandon(L, group_of_scope(task->scope), new_parent);
    else
      block_leave(task);
  }
}

/* Takes the task's content from the top of its coroutine, which it leaves on the host's stack. */
static void end(Task *task, TaskState state) {
  Loop *loop = task->loop;
  lua_State *L = loop->host;
  task_push(L, task);
  lua_getiuservalue(L, -1, TASK_CONTENT);
  lua_xmove(task->thread, L, 1);
  lua_setiuservalue(L, -3, TASK_CONTENT);
  if (task->has_locals) {
    lua_pushnil(L);
    lua_setiuservalue(L, -3, TASK_LOCALS);
  }
  task->state = (unsigned char)state;
  if (--loop->tasks == 0) reserve_give_up(loop);
  abandon_blocks(L, task);
  scope_release(loop, &task->own_scope);
  if (loop->foreground == &task->own_scope) loop->foreground = NULL;
  bool watched = wait_wake_all(&task->awaiters, 0);
  group_remove_child(loop->scratch, group_of_scope(task->own_scope.parent), task, watched);
}

/* A failed task may have run out of memory, and then the others need what it frees. */
static bool keep_spare(Loop *loop, const Task *task) {
  if (task->state == TASK_FAILED) return false;
  if (task->exposed || lua_status(task->thread) != LUA_OK || lua_gethookmask(task->thread) != 0)
    return false;
  if (loop->spare_threads == NULL) loop->spare_threads = malloc(MOST_SPARE_THREADS * sizeof(int));
  if (loop->spare_threads == NULL || loop->spare_thread_count == MOST_SPARE_THREADS) return false;
  loop->spare_threads[loop->spare_thread_count++] = task->slot;
  return true;
}

/* Lets go of an ended task, which may then be collected at any time. */
static void retire(Task *task) {
  instruments_announce(task->loop, EVENT_ENDED, task);
  lua_State *L = task->loop->host;
  int left = 2;                        /* the task and its coroutine */
  if (list_is_empty(&task->sibling)) { /* else its run holds it as unawaited */
    if (keep_spare(task->loop, task)) {
      lua_rawseti(L, LUA_REGISTRYINDEX, task->slot);
      left--;
    } else {
      luaL_unref(L, LUA_REGISTRYINDEX, task->slot);
    }
    task->slot = 0;
  }
  task->active = task->thread = NULL;
  if (task->slot != 0) unawaited_weaken(task);
  lua_pop(L, left);
}

static void refuse_yield(lua_State *L) {
  raise_misuse(L, "attempt to yield from outside a coroutine: coroutine.yield cannot leave a task "
                  "(lull.sleep(0) gives the other tasks a turn)");
}

/* Returns LUA_YIELD only if the task waits. */
static int resume_thread(Task *task, int count) {
  Loop *loop = task->loop;
  int results = 0;
  for (;;) {
    int status = lua_resume(task->thread, loop->host, count, &results);
    if (status != LUA_YIELD || task->state != TASK_RUNNING) return status;
    lua_pop(task->thread, results);
    hook_throw_into(loop, task->thread, refuse_yield);
    count = 0;
  }
}

static void run_step(Task *task) {
  Loop *loop = task->loop;
  int count = task->state == TASK_NEW ? lua_gettop(task->thread) - 1 : 0;
  if (task->exposed) resume_guard_clear(task->thread, loop);
  if (!task->background) loop->daemon_jumps = 0;
  task->state = TASK_RUNNING;
  loop->budget = WAIT_BUDGET;
  loop->current = task;
  hook_follow(loop, task->thread);
  int status = resume_thread(task, count);
  hook_follow(loop, NULL);
  loop->current = NULL;
  if (status == LUA_YIELD) {
    if (task->exposed) resume_guard_set(task->thread, loop);
  } else {
    end(task, status == LUA_OK ? (TaskState)task->outcome : TASK_FAILED);
  }
}

static void end_unstarted(Task *task) {
  lua_settop(task->thread, 0);
  lua_pushnil(task->thread);
  end(task, TASK_CANCELLED);
}

static void resume(Task *task) {
  Loop *loop = task->loop;
  uint64_t switches = atomic_load_explicit(&loop->switches, memory_order_relaxed);
  atomic_store_explicit(&loop->switches, switches + 1, memory_order_relaxed);
  instruments_announce(loop, EVENT_BEFORE_STEP, task);
  if (task->state == TASK_NEW && task_is_cancelled(task) && !task->always_starts)
    end_unstarted(task);
  else
    run_step(task);
  instruments_announce(loop, EVENT_AFTER_STEP, task);
  instruments_attend(loop, task);
  if (task_has_ended(task)) retire(task);
}

/* In a long batch the tasks have left the cache. The queue is followed two ahead, since a task must
 * have arrived before its coroutine can be asked for. */
static void prefetch(const Task *next) {
  if (next == NULL) return;
  __builtin_prefetch(next->thread);
  __builtin_prefetch(&next->own_scope);
  __builtin_prefetch(&next->awaiters);
  __builtin_prefetch(next->next_ready);
}

/* After the long jump of a yield, the processor mispredicts every return. Inlined into the loop at
 * link time, this has none to make. */
inline __attribute__((always_inline)) void tasks_run_batch(Loop *loop) {
  if (loop->first_ready == NULL) return;
  loop->last_of_batch = loop->options.seeded ? ready_arrange(loop) : loop->last_ready;
  const Task *first = loop->first_ready;
  for (bool more = true; more;) {
    Task *task = loop->first_ready;
    ready_set_first(loop, task->next_ready);
    prefetch(task->next_ready);
    more = task != loop->last_of_batch;
    if (!more && task != first) instruments_announce(loop, EVENT_LAST_STEP, NULL);
    resume(task);
  }
}

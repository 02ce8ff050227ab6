#include "bindings/core/resume.h"

#include "runtime/base/traceback.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/resume_guard.h"
#include "runtime/scheduler/task.h"
#include "runtime/scheduler/wait.h"

/* Lua allows 200 nested C calls, and counts two for a protected coroutine where its own take one.
 * A yield unwinds those calls. So from this depth on a coroutine yields before it resumes another,
 * and is resumed at once. */
#define UNWINDING_DEPTH 6

static int after_body(lua_State *L, int status, lua_KContext context) {
  (void)context;
  if (status == LUA_OK || status == LUA_YIELD) return lua_gettop(L) - 1;
  failure_resolve(L, 1);
  failure_raise(L);
}

static int run_protected(lua_State *L, bool is_generator) {
  int count = lua_gettop(L);
  failure_push_coroutine_handler(L, is_generator);
  lua_pushvalue(L, lua_upvalueindex(1));
  if (count > 0) lua_rotate(L, 1, 2);
  return after_body(L, lua_pcallk(L, count, LUA_MULTRET, 1, 0, after_body), 0);
}

static int run_coroutine(lua_State *L) { return run_protected(L, false); }

static int run_generator(lua_State *L) { return run_protected(L, true); }

lua_State *resume_new_thread(lua_State *L, int index, ThreadKind kind) {
  lua_State *thread = lua_newthread(L);
  lua_pushvalue(L, index);
  if (kind != THREAD_BARE)
    lua_pushcclosure(L, kind == THREAD_GENERATOR ? run_generator : run_coroutine, 1);
  lua_xmove(L, thread, 1);
  return thread;
}

bool resume_is_protector(lua_State *thread, int level) {
  lua_Debug frame;
  if (!lua_getstack(thread, level, &frame) || !lua_checkstack(thread, 1)) return false;
  lua_getinfo(thread, "f", &frame);
  lua_CFunction function = lua_tocfunction(thread, -1);
  lua_pop(thread, 1);
  return function == run_coroutine || function == run_generator;
}

const char *resume_status(lua_State *L, lua_State *thread) {
  lua_Debug frame;
  if (thread == L) return "running";
  if (lua_status(thread) == LUA_YIELD)
    return resume_guard_is_set(thread, loop_of(L)) ? "normal" : "suspended";
  if (lua_status(thread) != LUA_OK) return "dead";
  if (lua_getstack(thread, 0, &frame)) return "normal";
  return lua_gettop(thread) == 0 ? "dead" : "suspended";
}

static bool has_open_block(const Task *task, const lua_State *thread) {
  return task->scope->kind != SCOPE_TASK &&
         CONTAINER_OF(task->scope, Block, scope)->thread == thread;
}

/* A transaction is a timeout without a deadline. */
static const char *name_of_block(Scope *scope) {
  if (scope->kind == SCOPE_VALUE) return "task_local's 'with'";
  if (scope->kind != SCOPE_TIMEOUT) return scope->kind == SCOPE_SHIELD ? "shield" : "group";
  bool has_deadline =
      scope->cancelled || timer_is_running(&CONTAINER_OF(scope, Block, scope)->timer);
  return has_deadline ? "timeout" : "timeout or database transaction";
}

static void refuse_yield(lua_State *L) {
  raise_misuse(L, "attempt to yield across an open lull.%s: coroutine.yield cannot leave it",
               name_of_block(loop_current(loop_find(L))->scope));
}

/* Lies on top of the stack of a function that has yielded in `suspend`. */
static char suspension_mark;

/* Yields `L`, with the two things that `after` needs to go on. */
static int suspend(lua_State *L, lua_State *thread, const Resumer *resumer, lua_KContext context,
                   lua_KFunction after) {
  lua_pushlightuserdata(L, thread);
  lua_pushlightuserdata(L, (void *)resumer);
  lua_pushlightuserdata(L, &suspension_mark);
  return lua_yieldk(L, 0, context, after);
}

static void *pop_pointer(lua_State *L) {
  void *pointer = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return pointer;
}

/* Whether the yield of `thread` is not for its resumer to see. If so, readies it to go on. */
static inline bool turn_back(Loop *loop, const Task *task, lua_State *thread, int results) {
  if (loop_nesting(loop)->is_unwinding) {
    loop_nesting(loop)->is_unwinding = false;
    return true;
  }
  if (task == NULL || !has_open_block(task, thread) || task->state != TASK_RUNNING) return false;
  lua_pop(thread, results);
  hook_throw_into(loop, thread, refuse_yield);
  return true;
}

static int after_wait(lua_State *L, int status, lua_KContext context);

static inline int drive(lua_State *L, Loop *loop, lua_State *thread, int count,
                        const Resumer *resumer) {
  lua_State *outer = hook_running(loop);
  Task *task = loop_current(loop);
  int results;
  hook_follow(loop, thread);
  loop_nesting(loop)->depth++;
  int status = lua_resume(thread, L, count, &results);
  while (status == LUA_YIELD && turn_back(loop, task, thread, results))
    status = lua_resume(thread, L, 0, &results);
  loop_nesting(loop)->depth--;
  hook_follow(loop, outer);
  if (task != NULL && task->state != TASK_RUNNING) {
    resume_guard_set(thread, loop);
    return suspend(L, thread, resumer, (lua_KContext)task, after_wait);
  }
  if (task != NULL && task->active == thread) task->active = L;
  return resumer->finish(L, thread, status, results);
}

static int after_wait(lua_State *L, int status, lua_KContext context) {
  (void)status;
  Loop *loop = loop_of(L);
  bool is_by_loop = loop_current(loop) == (Task *)context; /* and not by Lua's own resume */
  if (!is_by_loop) {
    while (lua_touserdata(L, -1) != &suspension_mark) lua_pop(L, 1);
    return lua_yieldk(L, 0, context, after_wait);
  }
  lua_pop(L, 1);
  const Resumer *resumer = pop_pointer(L);
  lua_State *thread = pop_pointer(L);
  resume_guard_clear(thread, loop);
  return drive(L, loop, thread, 0, resumer);
}

static inline int enter(lua_State *L, Loop *loop, lua_State *thread, int count,
                        const Resumer *resumer) {
  if (wait_is_possible(L, loop)) loop_current(loop)->active = thread;
  return drive(L, loop, thread, count, resumer);
}

static int after_unwinding(lua_State *L, int status, lua_KContext count) {
  (void)status;
  lua_pop(L, 1);
  const Resumer *resumer = pop_pointer(L);
  return enter(L, loop_of(L), pop_pointer(L), (int)count, resumer);
}

/* Whether a yield of `L` would go to `drive`. */
static bool is_driven(lua_State *L, const Loop *loop) {
  const Task *task = loop_current(loop);
  return hook_running(loop) == L && lua_isyieldable(L) && (task == NULL || task->thread != L);
}

int resume_thread(lua_State *L, Loop *loop, lua_State *thread, int count, const Resumer *resumer) {
  if (loop_nesting(loop)->depth < UNWINDING_DEPTH || !is_driven(L, loop))
    return enter(L, loop, thread, count, resumer);
  loop_nesting(loop)->is_unwinding = true;
  return suspend(L, thread, resumer, count, after_unwinding);
}

void resume_take_failure(lua_State *L, lua_State *thread) {
  lua_xmove(thread, L, 1);
  if (!failure_push_raised(L, thread, 0)) lua_pushvalue(L, -1);
  lua_insert(L, -2);
}

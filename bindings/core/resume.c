#include "bindings/core/resume.h"

#include "runtime/base/traceback.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/resume_guard.h"
#include "runtime/scheduler/wait.h"

enum { RESUMER = RESUME_OWNER + 1 };

static int after_body(lua_State *L, int status, lua_KContext context) {
  (void)context;
  if (status == LUA_OK || status == LUA_YIELD) return lua_gettop(L) - 1;
  failure_resolve(L, 1);
  failure_raise(L);
}

static int run_protected(lua_State *L) {
  int count = lua_gettop(L);
  failure_push_handler(L, true);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_rotate(L, 1, 2);
  return after_body(L, lua_pcallk(L, count, LUA_MULTRET, 1, 0, after_body), 0);
}

lua_State *resume_new_thread(lua_State *L, int index, bool protect) {
  lua_State *thread = lua_newthread(L);
  lua_pushvalue(L, index);
  if (protect) lua_pushcclosure(L, run_protected, 1);
  lua_xmove(L, thread, 1);
  return thread;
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

static int after_wait(lua_State *L, int status, lua_KContext context);

static int drive(lua_State *L, Loop *loop, int count) {
  lua_State *thread = lua_tothread(L, RESUME_THREAD), *outer = hook_running(loop);
  Task *task = loop_current(loop);
  int results = 0;
  hook_follow(loop, thread);
  int status = lua_resume(thread, L, count, &results);
  while (status == LUA_YIELD && task != NULL && task->state == TASK_RUNNING &&
         has_open_block(task, thread)) {
    lua_pop(thread, results);
    hook_throw_into(loop, thread, refuse_yield);
    status = lua_resume(thread, L, 0, &results);
  }
  hook_follow(loop, outer);
  if (task != NULL && task->state != TASK_RUNNING) {
    resume_guard_set(thread, loop);
    return lua_yieldk(L, 0, (lua_KContext)task, after_wait);
  }
  if (task != NULL && task->active == thread) task->active = L;
  const Resumer *resumer = lua_touserdata(L, RESUMER);
  return resumer->finish(L, thread, status, results);
}

static int after_wait(lua_State *L, int status, lua_KContext context) {
  (void)status;
  Loop *loop = loop_of(L);
  if (loop_current(loop) !=
      (Task *)context) /* not by the loop, but by Lua's own coroutine.resume */
    return lua_yieldk(L, 0, context, after_wait);
  resume_guard_clear(lua_tothread(L, RESUME_THREAD), loop);
  return drive(L, loop, 0);
}

int resume_thread(lua_State *L, int count, const Resumer *resumer) {
  Loop *loop = loop_of(L);
  lua_settop(L, RESUME_OWNER);
  lua_pushlightuserdata(L, (void *)resumer);
  if (wait_is_possible(L, loop)) loop_current(loop)->active = lua_tothread(L, RESUME_THREAD);
  return drive(L, loop, count);
}

bool resume_take_results(lua_State *L, lua_State *thread, int results) {
  bool fit = lua_checkstack(L, results + 1);
  if (fit)
    lua_xmove(thread, L, results);
  else
    lua_pop(thread, results);
  return fit;
}

void resume_take_failure(lua_State *L, lua_State *thread) {
  lua_xmove(thread, L, 1);
  if (!failure_push_raised(L, thread, 0)) lua_pushvalue(L, -1);
  lua_insert(L, -2);
}

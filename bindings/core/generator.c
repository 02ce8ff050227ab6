/* lull.generator: a coroutine as an iterator, which can be unwound. */
#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "bindings/core/pending_close.h"
#include "bindings/core/resume.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/cleanup.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/hook.h"

typedef enum GeneratorState { NEW, SUSPENDED, RUNNING, FINISHED } GeneratorState;

/* Its one user value is its coroutine, until it has finished. */
typedef struct Generator {
  const ObjectType *type;
  GeneratorState state;
  Site site; /* where it was made */
} Generator;

static const ObjectType generator_type;

static void finish(lua_State *L, int index) {
  ((Generator *)lua_touserdata(L, index))->state = FINISHED;
  lua_pushnil(L);
  lua_setiuservalue(L, index, 1);
}

/* Leaves the generator and its coroutine on the stack. */
static lua_State *begin_step(lua_State *L, Generator *generator) {
  generator->state = RUNNING;
  lua_settop(L, 1);
  lua_getiuservalue(L, 1, 1);
  return lua_tothread(L, 2);
}

static void end_step(lua_State *L, int status) {
  if (status == LUA_YIELD)
    ((Generator *)lua_touserdata(L, 1))->state = SUSPENDED;
  else
    finish(L, 1);
}

static _Noreturn void raise_failure(lua_State *L, lua_State *thread) {
  resume_take_failure(L, thread);
  failure_continue(L);
  cleanup_check(L, loop_of(L));
  failure_raise(L);
}

static int finish_next(lua_State *L, lua_State *thread, int status, int results) {
  end_step(L, status);
  if (status == LUA_OK) lua_pushnil(L);
  if (status == LUA_OK) return 1;
  if (status != LUA_YIELD) raise_failure(L, thread);
  if (!resume_take_results(L, thread, results)) raise_misuse(L, "too many values to yield");
  return results;
}

static int next(lua_State *L) {
  static const Resumer resumer = {finish_next};
  Generator *generator = object_check(L, 1, &generator_type);
  if (generator->state == RUNNING) raise_misuse(L, "cannot call a generator that is running");
  if (generator->state == FINISHED) {
    lua_pushnil(L);
    return 1;
  }
  bool is_new = generator->state == NEW;
  lua_State *thread = begin_step(L, generator);
  return resume_thread(L, loop_of(L), thread, is_new ? lua_gettop(thread) - 1 : 0, &resumer);
}

static int finish_close(lua_State *L, lua_State *thread, int status, int results) {
  end_step(L, status);
  if (status == LUA_YIELD) {
    lua_pop(thread, results);
    raise_misuse(L, "'close': the generator yielded again while it was being closed");
  }
  if (status != LUA_OK && !failure_is_generator_exit(thread, -1)) raise_failure(L, thread);
  return 0;
}

static void raise_exit(lua_State *L) {
  failure_push_generator_exit(L);
  lua_error(L);
}

static int close_generator(lua_State *L) {
  static const Resumer resumer = {finish_close};
  Generator *generator = object_check(L, 1, &generator_type);
  if (generator->state == RUNNING) raise_misuse(L, "cannot close a generator that is running");
  if (generator->state != SUSPENDED) {
    finish(L, 1);
    return 0;
  }
  lua_State *thread = begin_step(L, generator);
  hook_throw_into(loop_of(L), thread, raise_exit);
  return resume_thread(L, loop_of(L), thread, 0, &resumer);
}

static int finalize(lua_State *L) {
  const Generator *generator = lua_touserdata(L, 1);
  if (generator->state != SUSPENDED) return 0;
  lua_getiuservalue(L, 1, 1);
  lua_Debug frame;
  const char *variable = pending_close_find(L, lua_tothread(L, -1), &frame);
  if (variable == NULL) return 0;
  cleanup_warn(L, loop_of(L), &generator->site,
               lua_pushfstring(L,
                               "this generator was dropped before its end, so its cleanup never ran"
                               "\n  it stopped at %s:%d, where '%s' was still to be closed"
                               "\n  hold it in a <close> variable: `break` does not close it",
                               frame.short_src, frame.currentline, variable));
  return 0;
}

static const luaL_Reg methods[] = {{"close", close_generator}, {NULL, NULL}};
static const luaL_Reg metamethods[] = {
    {"__call", next}, {"__close", close_generator}, {"__gc", finalize}, {NULL, NULL}};
static const ObjectType generator_type = {
    .name = "lull.Generator", .methods = methods, .metamethods = metamethods};

static int new_generator(lua_State *L) {
  argument_callable(L, 1);
  int count = lua_gettop(L) - 1;
  Generator *generator = object_new(L, &generator_type, sizeof *generator, 1);
  cleanup_find_site(L, &generator->site);
  lua_State *thread = resume_new_thread(L, 1, THREAD_GENERATOR);
  hook_pass_on(L, loop_of(L));
  if (!lua_checkstack(thread, count)) raise_misuse(L, "too many arguments for a generator");
  lua_setiuservalue(L, -2, 1);
  lua_replace(L, 1);
  lua_xmove(L, thread, count);
  return 1;
}

void register_generator(lua_State *L) {
  static const luaL_Reg functions[] = {{"generator", new_generator}, {NULL, NULL}};
  functions_register(L, functions);
}

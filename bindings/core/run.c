/* lull.run: a group whose first child is the main task. */
#include "bindings/core/run.h"

#include "bindings/core/arguments.h"
#include "bindings/core/events.h"
#include "bindings/core/exit.h"
#include "bindings/core/openers.h"
#include "bindings/core/reporter.h"
#include "bindings/core/tasks.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/choices.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/reports.h"
#include "runtime/scheduler/run.h"
#include "runtime/scheduler/turn.h"
#include "runtime/scheduler/unawaited.h"
#include "runtime/scheduler/wait.h"

/* Its arguments are the group, the function and the function's own. */
static int open_with_main(lua_State *L) {
  Group *run = lua_touserdata(L, 1);
  lua_pushvalue(L, 1);
  group_open(L, loop_find(L), SCOPE_RUN);
  lua_pop(L, 1);
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "main");
  lua_setfield(L, -2, "name");
  lua_insert(L, 2);
  run->main = tasks_spawn(L, run, 2);
  lua_setiuservalue(L, 1, GROUP_MAIN);
  group_end_body(run);
  return 0;
}

/* Puts a group, not yet open, under the function at `first`, ready for open_run. */
static Group *prepare_run(lua_State *L, int first) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  Group *run = object_new(L, &group_type, sizeof *run, GROUP_VALUES);
  lua_pushcfunction(L, open_with_main);
  lua_pushvalue(L, -2);
  lua_rotate(L, first, 3);
  return run;
}

/* Leaves the group on top; or returns false, with it closed and an error above it. */
static bool open_run(lua_State *L, Group *run, int index) {
  if (lua_pcall(L, lua_gettop(L) - index - 1, 0, 0) == LUA_OK) return true;
  if (group_is_open(run)) group_close(run);
  return false;
}

/* Pushes the failure that the closed run at `index` raises, if any, and prints the others. */
static bool push_failure(lua_State *L, int index) {
  Group *run = lua_touserdata(L, index);
  bool found = run->failed;
  if (found) lua_getiuservalue(L, index, GROUP_FAILURE);
  found |= unawaited_settle(L, run, !found);
  if (!run->deadlocked) return found;
  if (found) failure_print(L, -1, NULL);
  error_object_push(L, "deadlock", "the run ended in a deadlock");
  return true;
}

int run_push_results(lua_State *L, int index) {
  lua_getiuservalue(L, index, GROUP_MAIN);
  return task_push_outcome(L, lua_gettop(L));
}

static void seed_math_random(lua_State *L, lua_Integer seed) {
  int top = lua_gettop(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, -1, "math") == LUA_TTABLE &&
      lua_getfield(L, -1, "randomseed") == LUA_TFUNCTION) {
    lua_pushinteger(L, seed);
    lua_call(L, 1, 0);
  }
  lua_settop(L, top);
}

static int attach_diagnostics(lua_State *L) {
  const RunOptions *options = lua_touserdata(L, 1);
  reporter_attach(L, loop_find(L));
  diagnostics_attach(L, loop_find(L), &options->diagnostics);
  if (options->loop.seeded) choices_attach(L, loop_find(L), options->choices);
  return 0;
}

/* What earlier code has left for the collector to report must not fail a strict run. After a strict
 * run there is none. */
static void flush_earlier_faults(lua_State *L, const Loop *loop) {
  if (!reports_are_fatal(loop, REPORT_FAILURE)) lua_gc(L, LUA_GCCOLLECT);
  futures_forget_rejections(L);
}

void run_begin(lua_State *L, Loop *loop, const RunOptions *options, int first) {
  loop_refuse_in_worker(L, loop, "run", "be called");
  if (loop_has_started(loop))
    raise_misuse(L, "'run' cannot be called outside a task while a loop runs");
  if (options->loop.strict != 0 || options->loop.simulate) flush_earlier_faults(L, loop);
  if (options->loop.seeded || options->loop.simulate) seed_math_random(L, options->loop.seed);
  Group *run = prepare_run(L, first);
  loop_start(L, loop, &options->loop);
  lua_pushcfunction(L, attach_diagnostics);
  lua_pushlightuserdata(L, (void *)options);
  if (lua_pcall(L, 1, 0, 0) == LUA_OK && open_run(L, run, first)) return;
  loop_stop(loop);
  lua_error(L);
}

/* Some faults are reported only when their object is collected, which may be after the run. */
static void collect_late_reports(lua_State *L) {
  lua_gc(L, LUA_GCCOLLECT);
  futures_report_rejections(L);
}

static bool push_strict_error(lua_State *L, const Loop *loop) {
  lua_Integer count = (lua_Integer)reports_count_fatal(loop);
  error_object_push(L, "strict", "the run is strict, and had %I report%s: %s", count,
                    count == 1 ? "" : "s, first", reports_first_fatal(loop));
  return true;
}

bool run_end(lua_State *L, Loop *loop) {
  int index = lua_gettop(L);
  group_close(loop_root(loop));
  loop_stop(loop);
  bool failed = push_failure(L, index);
  if (reports_are_fatal(loop, REPORT_FAILURE)) collect_late_reports(L);
  if (!failed && reports_count_fatal(loop) > 0) failed = push_strict_error(L, loop);
  if (loop_exit_status(loop) < 0 || !failed) return failed;
  failure_print(L, -1, NULL);
  loop_request_exit(loop, 1, true);
  lua_settop(L, index);
  return false;
}

int run_outermost(lua_State *L, Loop *loop, const RunOptions *options, int first) {
  run_begin(L, loop, options, first);
  loop_drive(loop);
  if (run_end(L, loop)) failure_raise(L);
  return loop_exit_status(loop) < 0 ? run_push_results(L, first) : 0;
}

static int finish_inner(lua_State *L, Task *task);

static const WaitKind run_wait = {
    .name = "the tasks of its run", .uninterruptible = true, .finish = finish_inner};

static int finish_inner(lua_State *L, Task *task) {
  Group *run = lua_touserdata(L, 1);
  if (!list_is_empty(&run->children)) {
    return wait_on(L, task, &run->waiters, &run_wait, run);
  }
  group_close(run);
  if (push_failure(L, 1)) failure_raise(L);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return run_push_results(L, 1);
}

static int run_inner(lua_State *L) {
  Task *task = wait_enter(L);
  if (!open_run(L, prepare_run(L, 1), 1)) return lua_error(L);
  return finish_inner(L, task);
}

static RunOptions check_options(lua_State *L) {
  static const char *const known[] = {"virtual_time", "seed",   "slow",     "trace",   "profile",
                                      "timeline",     "strict", "simulate", "choices", NULL};
  RunOptions options = RUN_DEFAULT_OPTIONS;
  argument_options(L, 1, known);
  options.loop.virtual_time = option_boolean(L, 1, "virtual_time", false);
  options.loop.simulate = option_boolean(L, 1, "simulate", false);
  options.loop.strict = option_boolean(L, 1, "strict", false) ? EVERY_REPORT : 0;
  options.diagnostics.timeline = option_boolean(L, 1, "timeline", false);
  options.diagnostics.slow = option_duration(L, 1, "slow", options.diagnostics.slow);
  options.diagnostics.trace = option_text(L, 1, "trace");
  options.diagnostics.profile = option_text(L, 1, "profile");
  options.loop.seed = option_integer(L, 1, "seed", LUA_MININTEGER, 0);
  options.loop.seeded = option_push(L, 1, "seed", LUA_TNUMBER);
  if (options.loop.seeded) lua_pop(L, 1);
  options.choices = option_text(L, 1, "choices");
  if (options.choices != NULL && !departures_are_valid(options.choices))
    argument_error(L, 1, "option 'choices' must be text that exploring has printed");
  if (options.choices != NULL && !options.loop.seeded)
    argument_error(L, 1, "option 'choices' needs the 'seed' that was printed with it");
  return options;
}

int run_check_arguments(lua_State *L, RunOptions *options) {
  int first = lua_istable(L, 1) && !value_is_callable(L, 1) ? 2 : 1;
  if (first == 2 && loop_current(loop_of(L)) != NULL)
    argument_error(L, 1, "options are not allowed inside a task, where the loop is running");
  *options = first == 2 ? check_options(L) : RUN_DEFAULT_OPTIONS;
  argument_callable(L, first);
  return first;
}

/* Whether only Lua functions lie between here and the program that started the script. */
static bool nothing_can_catch(lua_State *L) {
  lua_Debug frame;
  bool is_main_thread = lua_pushthread(L);
  lua_pop(L, 1);
  int level = 1;
  while (lua_getstack(L, level, &frame) && lua_getinfo(L, "S", &frame) && *frame.what != 'C')
    level++;
  return is_main_thread && level > 1 && !lua_getstack(L, level + 1, &frame);
}

/* `lua5.4` would show an uncaught error with its own stack alone, and not the task's. */
static int run(lua_State *L) {
  Loop *loop = loop_of(L);
  RunOptions options;
  int first = run_check_arguments(L, &options);
  if (loop_current(loop) != NULL) return run_inner(L);
  run_begin(L, loop, &options, first);
  loop_drive(loop);
  if (run_end(L, loop)) {
    if (nothing_can_catch(L) && !error_object_is(L, -1)) failure_print(L, -1, NULL);
    failure_raise(L);
  }
  if (loop_exit_status(loop) >= 0) exit_process(L, loop_exit_status(loop), true);
  return run_push_results(L, first);
}

void register_run(lua_State *L) {
  static const luaL_Reg functions[] = {{"run", run}, {"exit", exit_after_cleanup}, {NULL, NULL}};
  functions_register(L, functions);
}

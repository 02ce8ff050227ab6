/* A run that a C host drives, step by step or from its own libuv loop. lull keeps its own libuv
 * loop either way, and the host's watches that one's descriptor: so closing the Lua state never has
 * to run the host's loop. */
#include <lauxlib.h>
#include <stdlib.h>

#include "bindings/core/object.h"
#include "bindings/core/run.h"
#include "bindings/lull.h"
#include "runtime/base/error_object.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/run.h"
#include "runtime/scheduler/task.h"
#include "runtime/scheduler/turn.h"

typedef struct Attachment {
  uv_poll_t poll;
  uv_prepare_t prepare;
  uv_timer_t timer;
  int open_handles;
  struct HostedRun *run;
  void (*ended)(void *data);
  void *data;
} Attachment;

/* Its one user value is `thread`, which has the run on its stack. */
typedef struct HostedRun {
  const ObjectType *type;
  Loop *loop; /* NULL once finished */
  lua_State *thread;
  Attachment *attachment;
  bool is_stepping;
} HostedRun;

static const char run_key = 0;

static HostedRun *find_run(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &run_key);
  HostedRun *run = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return run != NULL && run->loop != NULL ? run : NULL;
}

static void on_handle_closed(uv_handle_t *handle) {
  Attachment *attachment = handle->data;
  if (--attachment->open_handles == 0) free(attachment);
}

static void detach(HostedRun *run) {
  if (run->attachment == NULL) return;
  uv_close((uv_handle_t *)&run->attachment->poll, on_handle_closed);
  uv_close((uv_handle_t *)&run->attachment->prepare, on_handle_closed);
  uv_close((uv_handle_t *)&run->attachment->timer, on_handle_closed);
  run->attachment = NULL;
}

static Loop *take_back_loop(HostedRun *run) {
  Loop *loop = run->loop;
  run->loop = NULL;
  detach(run);
  return loop;
}

/* The state is closing, perhaps with the run unfinished. */
static int finalize(lua_State *L) {
  HostedRun *run = lua_touserdata(L, 1);
  if (run->loop != NULL) loop_drop_tasks(take_back_loop(run));
  return 0;
}

static int begin_on_thread(lua_State *L) {
  Loop *loop = loop_find(L);
  RunOptions options;
  int first = run_check_arguments(L, &options);
  if (options.loop.virtual_time || options.loop.simulate)
    return luaL_error(L, "a run that the host drives has no virtual time");
  run_begin(L, loop, &options, first);
  return 1;
}

static int start(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", finalize}, {NULL, NULL}};
  static const ObjectType type = {.name = "lull.HostedRun", .metamethods = metamethods};
  int count = lua_gettop(L);
  luaL_requiref(L, "lull", luaopen_lull, false);
  HostedRun *run = object_new(L, &type, sizeof *run, 1);
  run->thread = lua_newthread(L);
  hook_pass_on(L, loop_find(L));
  lua_setiuservalue(L, -2, 1);
  if (loop_has_started(loop_find(L))) return luaL_error(L, "lull_start: a run is under way");
  lua_rawsetp(L, LUA_REGISTRYINDEX, &run_key);
  function_push(L, "lull_start", begin_on_thread, 0);
  lua_insert(L, 1);
  lua_settop(L, count + 1);
  if (!lua_checkstack(run->thread, count + LUA_MINSTACK))
    return luaL_error(L, "too many arguments");
  lua_xmove(L, run->thread, count + 1);
  if (lua_pcall(run->thread, count, 1, 0) != LUA_OK) {
    lua_xmove(run->thread, L, 1);
    return lua_error(L);
  }
  run->loop = loop_find(L);
  return 0;
}

int lull_start(lua_State *L, int count, int flags) {
  lua_pushcfunction(L, start);
  lua_insert(L, -count - 1);
  int status = lua_pcall(L, count, 0, 0);
  if (status != LUA_OK) return status;
  loop_give_to_host(find_run(L)->loop, (flags & LULL_HOST_WAKES_TASKS) != 0);
  return LUA_OK;
}

static bool step(HostedRun *run) {
  if (run->is_stepping) return true;
  run->is_stepping = true;
  if (loop_has_tasks(run->loop)) loop_step(run->loop);
  run->is_stepping = false;
  return loop_has_tasks(run->loop);
}

int lull_step(lua_State *L) {
  HostedRun *run = find_run(L);
  return run != NULL && step(run);
}

int lull_descriptor(lua_State *L) {
  const HostedRun *run = find_run(L);
  return run != NULL ? uv_backend_fd(loop_uv(run->loop)) : -1;
}

static int timeout_of(const HostedRun *run) {
  return loop_has_tasks(run->loop) ? loop_step_timeout(run->loop) : 0;
}

int lull_timeout(lua_State *L) {
  const HostedRun *run = find_run(L);
  return run != NULL ? timeout_of(run) : 0;
}

static void step_attached(Attachment *attachment) {
  if (step(attachment->run)) return;
  detach(attachment->run);
  if (attachment->ended != NULL) attachment->ended(attachment->data);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events;
  step_attached(poll->data);
}

static void on_timer(uv_timer_t *timer) { step_attached(timer->data); }

/* Starting the handles here, and in lull_attach, fails only once they are closing. */
static void before_host_sleeps(uv_prepare_t *prepare) {
  Attachment *attachment = prepare->data;
  int timeout = timeout_of(attachment->run);
  uv_timer_stop(&attachment->timer);
  if (timeout >= 0) (void)uv_timer_start(&attachment->timer, on_timer, (uint64_t)timeout, 0);
}

int lull_attach(lua_State *L, uv_loop_t *loop, void (*ended)(void *data), void *data) {
  HostedRun *run = find_run(L);
  if (run == NULL || run->attachment != NULL) return UV_EINVAL;
  Attachment *attachment = malloc(sizeof *attachment);
  if (attachment == NULL) return UV_ENOMEM;
  *attachment = (Attachment){.open_handles = 3, .run = run, .ended = ended, .data = data};
  int error = uv_poll_init(loop, &attachment->poll, lull_descriptor(L));
  if (error != 0) {
    free(attachment);
    return error;
  }
  (void)uv_prepare_init(loop, &attachment->prepare);
  (void)uv_timer_init(loop, &attachment->timer);
  attachment->poll.data = attachment->prepare.data = attachment->timer.data = attachment;
  (void)uv_poll_start(&attachment->poll, UV_READABLE, on_readable);
  (void)uv_prepare_start(&attachment->prepare, before_host_sleeps);
  run->attachment = attachment;
  return 0;
}

void lull_cancel(lua_State *L) {
  const HostedRun *run = find_run(L);
  if (run != NULL) scope_cancel(&loop_root(run->loop)->block.scope);
}

static int finish(lua_State *L) {
  HostedRun *run = find_run(L);
  if (run == NULL) return luaL_error(L, "lull_finish: no run has been started");
  if (loop_has_tasks(run->loop) || run->is_stepping)
    return luaL_error(L, "lull_finish: tasks are still running");
  lua_xmove(run->thread, L, 1);
  Loop *loop = take_back_loop(run);
  if (run_end(L, loop)) failure_raise(L);
  if (loop_exit_status(loop) >= 0)
    error_object_raise(L, "cancelled", "the run was cancelled, to exit with status %d",
                       loop_exit_status(loop));
  return run_push_results(L, 1);
}

int lull_finish(lua_State *L) {
  lua_pushcfunction(L, finish);
  return lua_pcall(L, 0, LUA_MULTRET, 0);
}

int lull_exit_status(lua_State *L) {
  const Loop *loop = loop_find(L);
  return loop != NULL ? loop_exit_status(loop) : -1;
}

#include "runtime/scheduler/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/base/traceback.h"
#include "runtime/platform/ending.h"
#include "runtime/scheduler/instrument.h"

static const char loop_key = 0;

Loop *loop_find(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &loop_key);
  Loop *loop = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return loop;
}

static void close_handle(uv_handle_t *handle, void *unused) {
  (void)unused;
  if (!uv_is_closing(handle)) uv_close(handle, NULL);
}

/* A handle that is still open here has an owner that was made while the state was closing, and so
 * was never finalized. */
static void close_uv(uv_loop_t *uv) {
  uv_walk(uv, close_handle, NULL);
  while (uv_run(uv, UV_RUN_DEFAULT) != 0) continue;
  (void)uv_loop_close(uv); /* nothing is left that could make it busy */
}

static void close_io(Loop *loop) {
  inbox_close(loop->inbox);
  alarm_close(&loop->alarm, NULL);
  close_uv(loop->uv);
  loop->uv = NULL;
  loop->inbox = NULL;
}

static int finalize(lua_State *L) {
  Loop *loop = lua_touserdata(L, 1);
  loop->is_closed = true;
  if (loop->is_abandoned) return 0;
  if (loop->uv != NULL) close_io(loop);
  timers_free(&loop->timers);
  for (Block *block; (block = loop->spare_blocks) != NULL; free(block))
    loop->spare_blocks = block->next_spare;
  free(loop->spare_threads);
  loop->spare_threads = NULL;
  return 0;
}

Loop *loop_create(lua_State *L) {
  Loop *loop = loop_find(L);
  if (loop != NULL) return loop;
  loop = lua_newuserdatauv(L, sizeof *loop, 1);
  *loop = (Loop){.exit_status = -1, .timers.earliest = NEVER};
  list_init(&loop->exit_hooks);
  clock_start(&loop->clock, false);
  loop->scratch = lua_newthread(L);
  lua_setiuservalue(L, -2, 1);
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, finalize);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &loop_key);
  return loop;
}

Loop *loop_create_for_worker(lua_State *L) {
  Loop *loop = loop_create(L);
  loop->is_worker = true;
  loop->hooks.running = L;
  return loop;
}

void loop_refuse_in_worker(lua_State *L, const Loop *loop, const char *name, const char *verb) {
  if (loop->is_worker) raise_misuse(L, "'%s' cannot %s in a worker, which has no loop", name, verb);
}

LoopCounts loop_count(const Loop *loop) {
  if (loop->root == NULL) return (LoopCounts){0};
  return (LoopCounts){loop->tasks, loop->timers.count, loop->switches, loop->spawned};
}

/* libuv runs some callbacks before it polls. If they woke a task, the poll must not sleep. */
static void before_poll(uv_prepare_t *handle) {
  if (CONTAINER_OF(handle, Loop, before_poll)->first_ready != NULL) uv_stop(handle->loop);
}

static int open_handles(Loop *loop, uv_loop_t *uv) {
  int error = inbox_open(uv, &loop->inbox);
  if (error != 0) return error;
  error = alarm_open(&loop->alarm, uv);
  if (error != 0) {
    inbox_close(loop->inbox);
    loop->inbox = NULL;
    return error;
  }
  (void)uv_prepare_init(uv, &loop->before_poll); /* these two always succeed */
  (void)uv_prepare_start(&loop->before_poll, before_poll);
  uv_unref((uv_handle_t *)&loop->before_poll);
  return 0;
}

/* libuv aborts when it closes a descriptor below 3, so it must not be given one. Opened in the
 * wrong direction, the stand-in fails every use, as the closed descriptor did. */
static int fill_standard_descriptors(void) {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
    int mode = descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY;
    if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", mode) < 0)
      return uv_translate_sys_error(errno);
  }
  return 0;
}

/* libuv aborts if its first loop cannot have a pipe for signals, so the room is tried first. */
static int check_free_descriptors(void) {
  int spares[4], count = 0;
  while (count < 4 && (spares[count] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0) count++;
  int error = count < 4 ? uv_translate_sys_error(errno) : 0;
  while (count > 0) close(spares[--count]);
  return error;
}

uv_loop_t *loop_open_io(lua_State *L, Loop *loop) {
  if (loop->is_closed) raise_misuse(L, "lull cannot be used while its Lua state is closing");
  if (loop->uv != NULL) return loop->uv;
  int error = fill_standard_descriptors();
  if (error == 0) error = check_free_descriptors();
  if (error == 0) error = uv_loop_init(&loop->own_uv);
  if (error == 0 && (error = open_handles(loop, &loop->own_uv)) != 0) close_uv(&loop->own_uv);
  if (error != 0) raise_misuse(L, "cannot open the event loop: %s", uv_strerror(error));
  return loop->uv = &loop->own_uv;
}

bool loop_is_busy(const Loop *loop) {
  return loop->is_worker || loop->root != NULL || (loop->uv != NULL && uv_loop_alive(loop->uv));
}

void loop_exit(Loop *loop, int status) {
  loop_run_exit_hooks(loop);
  loop_exit_now(status);
}

/* The newest first. A hook may withdraw others, so the search starts anew after each. */
static void run_exit_hooks(Loop *loop, bool those_that_block) {
  for (Link *link = loop->exit_hooks.previous; link != &loop->exit_hooks;) {
    ExitHook *hook = CONTAINER_OF(link, ExitHook, link);
    link = link->previous;
    if (hook->blocks && !those_that_block) continue;
    list_remove(&hook->link);
    hook->run(hook);
    link = loop->exit_hooks.previous;
  }
}

void loop_run_exit_hooks(Loop *loop) {
  run_exit_hooks(loop, false);
  instruments_announce(loop, EVENT_EXIT, NULL);
  run_exit_hooks(loop, true);
}

/* exit() would run handlers that tear down what other threads are still using. */
void loop_exit_now(int status) {
  (void)fcloseall(); /* as exit() does; fflush would wait for a file that a thread is reading */
  ending_exit(status);
}

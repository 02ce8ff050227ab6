/* A host that lends the whole of lull.h to a script, as the table `host`, and prints each callback.
 * Each argument is a script, which has a thread, a Lua state and a libuv loop of its own. Once the
 * state is closed, the calls that the script left are completed and the libuv loop is drained. */
#include <lauxlib.h>
#include <lualib.h>
#include <lull.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

enum { MOST_SCRIPTS = 4, MOST_CALLS = 1024 };

typedef struct Host {
  const char *script;
  pthread_t thread;
  lua_State *L;
  uv_loop_t loop;
  uv_timer_t timer;
  lua_Integer granted, refused; /* how many allocations are still to succeed, and then to fail */
  lull_Call *calls[MOST_CALLS]; /* by number, until they are completed */
} Host;

static void require_that(int holds, const char *what) {
  if (holds) return;
  (void)fprintf(stderr, "host: %s\n", what);
  exit(EXIT_FAILURE);
}

static Host *host_of(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

static lull_Call **check_slot(lua_State *L) {
  lua_Integer number = luaL_checkinteger(L, 1);
  luaL_argcheck(L, number >= 0 && number < MOST_CALLS, 1, "out of range");
  return &host_of(L)->calls[number];
}

/* host.wait(number [, how]) waits for host.complete(number), and returns "result NUMBER". `how` is
 * "at once" to complete inside `start`, or "fail" to raise in `finish`. */
static void *start_work(lua_State *L, lull_Call *call) {
  lull_Call **slot = check_slot(L);
  int *number = malloc(sizeof *number);
  require_that(number != NULL, "not enough memory");
  *number = (int)lua_tointeger(L, 1);
  printf("start %d\n", *number);
  if (strcmp(luaL_optstring(L, 2, ""), "at once") == 0)
    lull_complete(call);
  else
    *slot = call;
  return number;
}

static int finish_work(lua_State *L, void *number) {
  printf("finish %d\n", *(int *)number);
  if (strcmp(luaL_optstring(L, 2, ""), "fail") == 0) return luaL_error(L, "the work failed");
  lua_pushfstring(L, "result %d", *(int *)number);
  return 1;
}

static void cancel_work(void *number) { printf("cancel %d\n", *(int *)number); }

static void release_work(void *number) {
  printf("release %d\n", *(int *)number);
  free(number);
}

static int wait_for_work(lua_State *L) {
  static const lull_Operation operation = {"wait", start_work, finish_work, cancel_work,
                                           release_work};
  return lull_wait(L, &operation);
}

static void *complete_call(void *call) {
  lull_complete(call);
  return NULL;
}

static void complete_in_thread(lull_Call **slot) {
  pthread_t thread;
  require_that(pthread_create(&thread, NULL, complete_call, *slot) == 0, "cannot start a thread");
  require_that(pthread_join(thread, NULL) == 0, "cannot join a thread");
  *slot = NULL;
}

static int complete(lua_State *L) {
  lull_Call **slot = check_slot(L);
  luaL_argcheck(L, *slot != NULL, 1, "no such call");
  complete_in_thread(slot);
  return 0;
}

/* host.race() has no callback but `start`, and is completed by a thread that nothing waits for. */
static void *start_race(lua_State *L, lull_Call *call) {
  pthread_t thread;
  (void)L;
  require_that(pthread_create(&thread, NULL, complete_call, call) == 0, "cannot start a thread");
  require_that(pthread_detach(thread) == 0, "cannot detach a thread");
  return NULL;
}

static int race(lua_State *L) {
  static const lull_Operation operation = {.name = "race", .start = start_race};
  return lull_wait(L, &operation);
}

static int push_integer(lua_State *L, int value) {
  lua_pushinteger(L, value);
  return 1;
}

/* Returns as pcall does, with all that is on the stack. */
static int push_status(lua_State *L, int status) {
  lua_pushboolean(L, status == LUA_OK);
  lua_insert(L, 1);
  return lua_gettop(L);
}

static int start(lua_State *L) { return push_status(L, lull_start(L, lua_gettop(L), 0)); }

static int start_waking(lua_State *L) {
  return push_status(L, lull_start(L, lua_gettop(L), LULL_HOST_WAKES_TASKS));
}

static int finish(lua_State *L) { return push_status(L, lull_finish(L)); }

static int step(lua_State *L) {
  lua_pushboolean(L, lull_step(L));
  return 1;
}

static int descriptor(lua_State *L) { return push_integer(L, lull_descriptor(L)); }

static int timeout(lua_State *L) { return push_integer(L, lull_timeout(L)); }

static int exit_status(lua_State *L) { return push_integer(L, lull_exit_status(L)); }

static int cancel(lua_State *L) {
  lull_cancel(L);
  return 0;
}

/* host.poll(milliseconds) returns whether the descriptor became readable. */
static int poll_descriptor(lua_State *L) {
  struct pollfd watched = {.fd = lull_descriptor(L), .events = POLLIN};
  lua_pushboolean(L, poll(&watched, 1, (int)luaL_checkinteger(L, 1)) > 0);
  return 1;
}

static void call_global(Host *host, const char *name) {
  lua_getglobal(host->L, name);
  if (lua_pcall(host->L, 0, 0, 0) != LUA_OK) require_that(0, luaL_tolstring(host->L, -1, NULL));
}

static void on_ended(void *host) { call_global(host, "on_ended"); }

static void on_timer(uv_timer_t *timer) { call_global(timer->data, "on_timer"); }

static int attach(lua_State *L) {
  Host *host = host_of(L);
  int error = lull_attach(L, &host->loop, on_ended, host);
  lua_pushstring(L, error == 0 ? "attached" : uv_err_name(error));
  return 1;
}

static int start_timer(lua_State *L) {
  uint64_t milliseconds = (uint64_t)luaL_checkinteger(L, 1);
  return push_integer(L, uv_timer_start(&host_of(L)->timer, on_timer, milliseconds, 0));
}

static int run_libuv(lua_State *L) {
  return push_integer(L, uv_run(&host_of(L)->loop, UV_RUN_DEFAULT));
}

static int stop_libuv(lua_State *L) {
  uv_stop(&host_of(L)->loop);
  return 0;
}

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
  Host *host = data;
  if (size == 0) {
    free(block);
    return NULL;
  }
  bool grows = block == NULL || size > old_size;
  if (grows && host->refused > 0 && host->granted-- <= 0) {
    host->refused--;
    return NULL;
  }
  return realloc(block, size);
}

/* host.refuse_memory(granted, refused) returns how many refusals of the last order were left. */
static int refuse_memory(lua_State *L) {
  Host *host = host_of(L);
  lua_pushinteger(L, host->refused);
  host->granted = luaL_checkinteger(L, 1);
  host->refused = luaL_checkinteger(L, 2);
  return 1;
}

static int open_lull(lua_State *L) {
  luaL_requiref(L, "lull", luaopen_lull, 0);
  return 1;
}

static void open_state(Host *host) {
  static const luaL_Reg functions[] = {{"open", open_lull},
                                       {"start", start},
                                       {"start_waking", start_waking},
                                       {"step", step},
                                       {"descriptor", descriptor},
                                       {"timeout", timeout},
                                       {"attach", attach},
                                       {"cancel", cancel},
                                       {"exit_status", exit_status},
                                       {"finish", finish},
                                       {"wait", wait_for_work},
                                       {"complete", complete},
                                       {"race", race},
                                       {"poll", poll_descriptor},
                                       {"start_timer", start_timer},
                                       {"run_libuv", run_libuv},
                                       {"stop_libuv", stop_libuv},
                                       {"refuse_memory", refuse_memory},
                                       {NULL, NULL}};
  lua_State *L = host->L = lua_newstate(allocate, host);
  require_that(L != NULL, "not enough memory");
  luaL_openlibs(L);
  lua_newtable(L);
  lua_pushlightuserdata(L, host);
  luaL_setfuncs(L, functions, 1);
  lua_setglobal(L, "host");
}

static void *run_host(void *data) {
  Host *host = data;
  require_that(uv_loop_init(&host->loop) == 0 && uv_timer_init(&host->loop, &host->timer) == 0,
               "cannot make a loop");
  host->timer.data = host;
  open_state(host);
  if (luaL_dostring(host->L, host->script)) require_that(0, luaL_tolstring(host->L, -1, NULL));
  lua_close(host->L);
  puts("closed");
  for (int number = 0; number < MOST_CALLS; number++)
    if (host->calls[number] != NULL) complete_in_thread(&host->calls[number]);
  uv_close((uv_handle_t *)&host->timer, NULL);
  uv_run(&host->loop, UV_RUN_DEFAULT);
  require_that(uv_loop_close(&host->loop) == 0, "a handle was left open");
  return NULL;
}

int main(int count, char **arguments) {
  static Host hosts[MOST_SCRIPTS + 1];
  require_that(count <= MOST_SCRIPTS + 1, "too many scripts");
  for (int index = 1; index < count; index++) {
    hosts[index].script = arguments[index];
    require_that(pthread_create(&hosts[index].thread, NULL, run_host, &hosts[index]) == 0,
                 "cannot start a thread");
  }
  for (int index = 1; index < count; index++)
    require_that(pthread_join(hosts[index].thread, NULL) == 0, "cannot join a thread");
  return EXIT_SUCCESS;
}

/* A C program that embeds lull. It gives Lua a function that works in a thread while its task
 * waits, and runs one script twice: on its own libuv loop, then from a plain poll() loop.
 *
 *   cc host.c $(pkg-config --cflags --libs lull) -pthread
 */
#include <lauxlib.h>
#include <lualib.h>
#include <lull.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static const char script[] =
    "local lull = require 'lull'\n"
    "local small, large = lull.gather(function() return count_primes(100) end,\n"
    "                                 function() return count_primes(100000) end)\n"
    "local _, err = pcall(lull.timeout, 0.01, count_primes, math.maxinteger)\n"
    "return ('%s: %d and %d primes, then a %s'):format(..., small, large, lull.kind(err))\n";

typedef struct Count {
  lull_Call *call;
  lua_Integer limit, primes;
  atomic_bool cancelled;
} Count;

static bool is_prime(lua_Integer number) {
  for (lua_Integer divisor = 2; divisor * divisor <= number; divisor++)
    if (number % divisor == 0) return false;
  return true;
}

static void *count_in_thread(void *data) {
  Count *count = data;
  for (lua_Integer number = 2; number < count->limit && !count->cancelled; number++)
    count->primes += is_prime(number);
  lull_complete(count->call);
  return NULL;
}

static void *start_count(lua_State *L, lull_Call *call) {
  lua_Integer limit = luaL_checkinteger(L, 1);
  Count *count = malloc(sizeof *count);
  pthread_t thread;
  if (count != NULL) *count = (Count){.call = call, .limit = limit};
  if (count == NULL || pthread_create(&thread, NULL, count_in_thread, count) != 0) {
    free(count);
    luaL_error(L, "cannot start counting");
    return NULL;
  }
  pthread_detach(thread);
  return count;
}

static int finish_count(lua_State *L, void *data) {
  lua_pushinteger(L, ((Count *)data)->primes);
  return 1;
}

static void cancel_count(void *data) { ((Count *)data)->cancelled = true; }

static int count_primes(lua_State *L) {
  static const lull_Operation operation = {"count_primes", start_count, finish_count, cancel_count,
                                           free};
  return lull_wait(L, &operation);
}

static _Noreturn void fail(const char *message) {
  (void)fprintf(stderr, "host: %s\n", message);
  exit(EXIT_FAILURE);
}

static void check(lua_State *L, int status) {
  if (status != LUA_OK) fail(luaL_tolstring(L, -1, NULL));
}

static void start_script(lua_State *L, const char *argument) {
  check(L, luaL_loadstring(L, script));
  lua_pushstring(L, argument);
  check(L, lull_start(L, 2, 0));
}

static void print_result(void *L) {
  check(L, lull_finish(L));
  puts(lua_tostring(L, -1));
  lua_pop(L, 1);
}

static void run_on_libuv(lua_State *L) {
  start_script(L, "on libuv");
  int error = lull_attach(L, uv_default_loop(), print_result, L);
  if (error != 0) fail(uv_strerror(error));
  uv_run(uv_default_loop(), UV_RUN_DEFAULT);
  if (uv_loop_close(uv_default_loop()) != 0) fail("lull left a handle open");
}

static void run_on_poll(lua_State *L) {
  start_script(L, "on poll");
  struct pollfd watched = {.fd = lull_descriptor(L), .events = POLLIN};
  while (lull_step(L)) (void)poll(&watched, 1, lull_timeout(L)); /* an early return is harmless */
  print_result(L);
}

int main(void) {
  lua_State *L = luaL_newstate();
  if (L == NULL) fail("not enough memory");
  luaL_openlibs(L);
  luaL_requiref(L, "lull", luaopen_lull, false);
  lua_pop(L, 1);
  lua_register(L, "count_primes", count_primes);
  run_on_libuv(L);
  run_on_poll(L);
  lua_close(L);
  return EXIT_SUCCESS;
}

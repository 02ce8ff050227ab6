/* A C module that knows nothing of lull. Its sleeps are not retried after a signal: each returns
 * whether it lasted. */
#include <lauxlib.h>
#include <lualib.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/select.h>
#include <time.h>

static int milliseconds_of(lua_State *L) { return (int)(luaL_checknumber(L, 1) * 1000); }

static int nap(lua_State *L) {
  int time = milliseconds_of(L);
  lua_pushboolean(L, nanosleep(&(struct timespec){time / 1000, time % 1000 * 1000000L}, NULL) == 0);
  return 1;
}

static int nap_in_poll(lua_State *L) {
  lua_pushboolean(L, poll(NULL, 0, milliseconds_of(L)) == 0);
  return 1;
}

static int nap_in_select(lua_State *L) {
  int time = milliseconds_of(L);
  struct timeval limit = {time / 1000, time % 1000 * 1000L};
  lua_pushboolean(L, select(0, NULL, NULL, NULL, &limit) == 0);
  return 1;
}

/* Returns once a file exists, whatever signals come. */
static int await_file(lua_State *L) {
  FILE *file = NULL;
  while ((file = fopen(luaL_checkstring(L, 1), "r")) == NULL) poll(NULL, 0, 20);
  fclose(file);
  return 0;
}

static void do_nothing(int number) { (void)number; }

static int handle_sigterm(lua_State *L) {
  lua_pushboolean(L, signal(SIGTERM, do_nothing) != SIG_ERR);
  return 1;
}

static void *run_source(void *source) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  if (luaL_dostring(L, source)) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  return NULL;
}

/* Runs two chunks at once, each in a thread and a Lua state of its own. */
static int in_two_threads(lua_State *L) {
  pthread_t threads[2];
  for (int index = 0; index < 2; index++)
    if (pthread_create(&threads[index], NULL, run_source, (void *)lua_tostring(L, index + 1)) != 0)
      return luaL_error(L, "cannot start a thread");
  for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
  return 0;
}

int luaopen_foreign(lua_State *L) {
  static const luaL_Reg functions[] = {{"nap", nap},
                                       {"nap_in_poll", nap_in_poll},
                                       {"nap_in_select", nap_in_select},
                                       {"await_file", await_file},
                                       {"handle_sigterm", handle_sigterm},
                                       {"in_two_threads", in_two_threads},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}

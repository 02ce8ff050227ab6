/* Two Lua states with runs on one thread. The one that began first is closed first, and then the
 * other gets the signal that lull interrupts threads with, and stalls. */
#include <lauxlib.h>
#include <lualib.h>
#include <lull.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void require_ok(lua_State *L, int status) {
  if (status == LUA_OK) return;
  (void)fprintf(stderr, "host: %s\n", luaL_tolstring(L, -1, NULL));
  exit(EXIT_FAILURE);
}

static lua_State *start(const char *script) {
  lua_State *L = luaL_newstate();
  if (L == NULL) exit(EXIT_FAILURE);
  luaL_openlibs(L);
  luaL_requiref(L, "lull", luaopen_lull, 1);
  lua_pop(L, 1);
  require_ok(L, luaL_dostring(L, "return { slow = 0.05 }"));
  require_ok(L, luaL_loadstring(L, script));
  require_ok(L, lull_start(L, 2, 0));
  return L;
}

static void finish_and_close(lua_State *L) {
  while (lull_step(L))
    (void)poll(&(struct pollfd){.fd = lull_descriptor(L), .events = POLLIN}, 1, lull_timeout(L));
  require_ok(L, lull_finish(L));
  lua_close(L);
}

int main(void) {
  lua_State *first = start("print 'first'");
  lua_State *second = start("lull.spawn(lull.sleep, 0.01) "
                            "local stop = os.clock() + 0.4 while os.clock() < stop do end "
                            "lull.sleep(0) print('second', lull.stats().blocked)");
  finish_and_close(first);
  (void)raise(SIGURG);
  finish_and_close(second);
  (void)raise(SIGURG);
  return EXIT_SUCCESS;
}

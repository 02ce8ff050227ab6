/* A C module that does what watching for stalls could disturb, or has to see. */
#include <lauxlib.h>
#include <lualib.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lull.h"

/* Long enough for many looks of the watchdog. */
#define PEER_DELAY 200

static char bytes[1 << 22];
static int ends[2];

static void *send_in_halves(void *unused) {
  (void)!write(ends[1], "head", 4);
  poll(NULL, 0, PEER_DELAY);
  (void)!write(ends[1], "tail", 4);
  return unused;
}

static void *read_late(void *unused) {
  static char sink[1 << 16];
  poll(NULL, 0, PEER_DELAY);
  while (read(ends[1], sink, sizeof sink) > 0) continue;
  return unused;
}

static pthread_t start_peer(lua_State *L, void *(*run)(void *)) {
  pthread_t peer = 0;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || pthread_create(&peer, NULL, run, NULL) != 0)
    luaL_error(L, "cannot start the peer");
  return peer;
}

static int finish_with_peer(lua_State *L, pthread_t peer, ssize_t count) {
  shutdown(ends[0], SHUT_WR);
  pthread_join(peer, NULL);
  close(ends[0]);
  close(ends[1]);
  lua_pushinteger(L, count);
  return 1;
}

/* Each returns the count of bytes from a single system call. */
static int receive_all(lua_State *L) {
  pthread_t peer = start_peer(L, send_in_halves);
  return finish_with_peer(L, peer, recv(ends[0], bytes, 8, MSG_WAITALL));
}

static int write_all(lua_State *L) {
  pthread_t peer = start_peer(L, read_late);
  return finish_with_peer(L, peer, write(ends[0], bytes, sizeof bytes));
}

static lua_Integer hook_calls;

static void count_call(lua_State *L, lua_Debug *event) {
  (void)L, (void)event;
  hook_calls++;
}

static int set_count_hook(lua_State *L) {
  lua_sethook(L, count_call, LUA_MASKCOUNT, 1000);
  return 0;
}

static int take_hook_calls(lua_State *L) {
  lua_pushinteger(L, hook_calls);
  hook_calls = 0;
  return 1;
}

static void nap_for(double seconds) { poll(NULL, 0, (int)(seconds * 1000)); }

static int nap(lua_State *L) {
  nap_for(luaL_checknumber(L, 1));
  return 0;
}

/* An operation whose task has been cancelled is released in one of the loop's callbacks. */
static double release_time;

static void *start_waiting(lua_State *L, lull_Call *call) {
  release_time = luaL_checknumber(L, 1);
  return call;
}

static int finish_waiting(lua_State *L, void *call) {
  (void)L, (void)call;
  return 0;
}

static void complete(void *call) { lull_complete(call); }

static void release_slowly(void *call) {
  (void)call;
  nap_for(release_time);
}

static int wait_then_release_slowly(lua_State *L) {
  static const lull_Operation operation = {"wait_then_release_slowly", start_waiting,
                                           finish_waiting, complete, release_slowly};
  return lull_wait(L, &operation);
}

static lua_State *start_hosted(lua_State *L, const char *source) {
  lua_State *hosted = luaL_newstate();
  luaL_openlibs(hosted);
  luaL_requiref(hosted, "lull", luaopen_lull, 1);
  if (luaL_loadstring(hosted, source) != LUA_OK || lull_start(hosted, 1, 0) != LUA_OK)
    luaL_error(L, "cannot start: %s", lua_tostring(hosted, -1));
  return hosted;
}

/* Hosts a chunk in two states on this thread. One of them, the first if the second argument is
 * true, is closed after a few steps; and the other is run to its end. */
static int host_two_and_close_one(lua_State *L) {
  lua_State *states[2];
  for (int index = 0; index < 2; index++) states[index] = start_hosted(L, luaL_checkstring(L, 1));
  for (int step = 0; step < 4; step++) lull_step(states[step % 2]);
  int kept = lua_toboolean(L, 2);
  lua_close(states[!kept]);
  while (lull_step(states[kept])) continue;
  lua_pushboolean(L, lull_finish(states[kept]) == LUA_OK);
  lua_close(states[kept]);
  return 1;
}

int luaopen_probe(lua_State *L) {
  static const luaL_Reg functions[] = {{"receive_all", receive_all},
                                       {"write_all", write_all},
                                       {"set_count_hook", set_count_hook},
                                       {"take_hook_calls", take_hook_calls},
                                       {"nap", nap},
                                       {"host_two_and_close_one", host_two_and_close_one},
                                       {"wait_then_release_slowly", wait_then_release_slowly},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}

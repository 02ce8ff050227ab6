/* "native.net", which lull's Lua calls with checked arguments. */
#include "bindings/core/arguments.h"
#include "bindings/core/openers.h"
#include "bindings/io/net/connection.h"
#include "bindings/io/net/listener.h"
#include "bindings/io/net/system.h"
#include "bindings/io/net/udp.h"
#include "runtime/base/report.h"
#include "runtime/scheduler/failure.h"

static int resolve(lua_State *L) {
  argument_text(L, 1);
  wait_check(L);
  return network_of(L)->resolve(L);
}

static int after_contained(lua_State *L, int status, lua_KContext context) {
  (void)context;
  if (status == LUA_OK || status == LUA_YIELD) return 0;
  if (failure_is_cancellation(L, loop_of(L), -1)) return lua_error(L);
  failure_resolve(L, 1);
  failure_print(L, -1, "its connection was closed, and the server goes on");
  return 0;
}

/* contain(fn, ...) prints the error of `fn` with its stack, in place of raising it. */
static int net_contain(lua_State *L) {
  int count = lua_gettop(L) - 1;
  failure_push_handler(L, true);
  lua_insert(L, 1);
  return after_contained(L, lua_pcallk(L, count, 0, 1, 0, after_contained), 0);
}

static int net_report(lua_State *L) {
  report("%s", argument_text(L, 1));
  return 0;
}

static int net_name(lua_State *L) {
  lua_pushstring(L, ((Stream *)object_check(L, 1, &stream_type))->name);
  return 1;
}

int open_net(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"resolve", resolve},      {"connect", connection_connect},
      {"listen", listener_open}, {"listen_descriptor", listener_adopt},
      {"udp", udp_open},         {"send", udp_send},
      {"contain", net_contain},  {"report", net_report},
      {"name", net_name},        {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  object_push_methods(L, &listener_type);
  lua_setfield(L, -2, "listener_methods");
  object_push_methods(L, &udp_type);
  lua_setfield(L, -2, "udp_methods");
  return 1;
}

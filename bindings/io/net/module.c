/* "native.net", which lull's Lua calls with checked arguments. */
#include "bindings/core/arguments.h"
#include "bindings/core/openers.h"
#include "bindings/io/net/connection.h"
#include "bindings/io/net/listener.h"
#include "bindings/io/net/system.h"
#include "bindings/io/net/udp.h"
#include "runtime/scheduler/reports.h"

static int resolve(lua_State *L) {
  argument_text(L, 1);
  wait_check(L);
  return network_of(L)->resolve(L);
}

static int warn(lua_State *L) {
  Loop *loop = loop_of(L);
  Report details = {.kind = REPORT_WARNING, .task = loop_current(loop)};
  reports_send(L, loop, &details, "%s", argument_text(L, 1));
  return 0;
}

static int name_of_stream(lua_State *L) {
  lua_pushstring(L, ((Stream *)object_check(L, 1, &stream_type))->name);
  return 1;
}

/* close_at_once(stream) drops what is not flushed, and never waits. */
static int close_at_once(lua_State *L) {
  stream_close(object_check(L, 1, &stream_type), false);
  return 0;
}

int open_net(lua_State *L) {
  static const luaL_Reg functions[] = {{"resolve", resolve},
                                       {"connect", connection_connect},
                                       {"listen", listener_open},
                                       {"listen_descriptor", listener_adopt},
                                       {"udp", udp_open},
                                       {"send", udp_send},
                                       {"count_server", listener_count_server},
                                       {"warn", warn},
                                       {"name", name_of_stream},
                                       {"close_at_once", close_at_once},
                                       {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  object_push_methods(L, &listener_type);
  lua_setfield(L, -2, "listener_methods");
  object_push_methods(L, &stream_type);
  lua_setfield(L, -2, "stream_methods");
  object_push_methods(L, &udp_type);
  lua_setfield(L, -2, "udp_methods");
  return 1;
}

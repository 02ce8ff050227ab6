/* "native.net": connecting, the body of a connection's task, and the module's table. */
#include "bindings/io/net/net.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/core/openers.h"
#include "bindings/io/net/address.h"
#include "bindings/io/net/listener.h"
#include "bindings/io/tls/tls.h"
#include "runtime/base/report.h"
#include "runtime/scheduler/failure.h"

int net_index_port(lua_State *L, int port) {
  if (port == 0 || lua_type(L, 2) != LUA_TSTRING || strcmp(lua_tostring(L, 2), "port") != 0) {
    return 0;
  }
  lua_pushinteger(L, port);
  return 1;
}

static int begin_connecting(Stream *stream, const Address *address) {
  int descriptor = address_open_socket(address, SOCK_STREAM);
  if (descriptor < 0) return descriptor;
  int status = connect(descriptor, &address->any, address->size) < 0 ? -errno : 0;
  if (status == 0 || status == -EINPROGRESS) {
    DescriptorKind kind = status == 0 ? DESCRIPTOR_SOCKET : DESCRIPTOR_CONNECTING;
    status = stream_attach_descriptor(stream, descriptor, kind);
  }
  if (status < 0) close(descriptor);
  return status;
}

/* connect(place..., name), where `name` is what the caller called the host. */
static int net_connect(lua_State *L) {
  Address address;
  int status = address_from_arguments(L, 1, &address);
  const char *name = argument_text(L, 3);
  Task *task = wait_enter(L);
  int port = (int)lua_tointeger(L, 2);
  if (!lua_isnil(L, 2)) address_push_name(L, name, port);
  Stream *stream = stream_new(L, SOURCE_PEER);
  stream->port = port;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, STREAM_HOST);
  if (status == 0) status = begin_connecting(stream, &address);
  return status < 0 ? io_error_push(L, status, "%s", stream->name) : stream_establish(L, task);
}

/* secure(tls_settings, host, stream) gives the stream, or closes it. */
static int net_secure(lua_State *L) {
  const char *host = argument_text(L, 2);
  Stream *stream = object_check(L, 3, &stream_type);
  Task *task = wait_check(L);
  int status = tls_start(L, 1, stream, host);
  return status < 0 ? io_error_push(L, status, "%s", stream->name) : stream_establish(L, task);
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
  static const luaL_Reg functions[] = {{"resolve", net_resolve},
                                       {"connect", net_connect},
                                       {"listen", net_listen},
                                       {"udp", net_udp},
                                       {"send", net_send},
                                       {"secure", net_secure},
                                       {"contain", net_contain},
                                       {"tls_settings", tls_load},
                                       {"report", net_report},
                                       {"name", net_name},
                                       {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  object_push_methods(L, &listener_type);
  lua_setfield(L, -2, "listener_methods");
  object_push_methods(L, &udp_type);
  lua_setfield(L, -2, "udp_methods");
  return 1;
}

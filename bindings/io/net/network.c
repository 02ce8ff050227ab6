#include "bindings/io/net/network.h"

#include "runtime/scheduler/wait.h"

static const char network_key = 0;

Network *network_find_simulated(lua_State *L) {
  if (!loop_is_simulated(loop_find(L))) return NULL;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &network_key);
  const NetworkSource *source = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return (*source)(L);
}

void network_set_simulator(lua_State *L, const NetworkSource *source) {
  lua_pushlightuserdata(L, (void *)source);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &network_key);
}

int network_open_bound(Network *network, int type, bool reuses_port, Address *address,
                       Socket **result) {
  Socket *socket = NULL;
  int status = network->open(network, address->any.sa_family, type, &socket);
  if (status < 0) return status;
  if (reuses_port) status = network->set_option(socket, SOCKET_REUSE_PORT);
  if (status == 0) status = network->bind(socket, address);
  if (status == 0) status = network->local_address(socket, address);
  if (status == 0)
    *result = socket;
  else
    socket_close(socket, SOCKET_CLOSE);
  return status;
}

void socket_wake_one(Socket *socket, int event, List *waiters) {
  Clause *first = wait_first(waiters);
  if (first != NULL) wait_wake(first, 0);
  if (!list_is_empty(waiters) && socket_await(socket, event) != UV_EAGAIN)
    wait_wake_all(waiters, 0);
}

/* "native.sim", which lull's Lua calls with checked arguments. */
#include "bindings/core/arguments.h"
#include "bindings/core/openers.h"
#include "bindings/core/tasks.h"
#include "bindings/io/sim/hosts.h"
#include "bindings/io/sim/simulation.h"
#include "runtime/base/traceback.h"

/* The declared host that has this name, or this address; or NULL. */
static Host *find_declared(const Simulation *simulation, const char *name) {
  Address address;
  if (address_parse(&address, name, 0))
    return host_at(simulation, host_of_main(simulation), &address);
  Host *host = host_find(simulation, name);
  return host != NULL && host->is_declared ? host : NULL;
}

static Host *check_host(lua_State *L, int index) {
  const char *name = argument_text(L, index);
  Simulation *simulation = simulation_of(L);
  Host *host = find_declared(simulation, name);
  if (host == NULL) host = host_find_or_add(simulation, name);
  if (host == NULL) raise_out_of_memory(L);
  return host;
}

static Route *check_route(lua_State *L) {
  Host *one = check_host(L, 1);
  Route *route = route_find_or_add(one, check_host(L, 2));
  if (route == NULL) raise_out_of_memory(L);
  return route;
}

/* A number that no other run has, or nil outside a simulation. */
static int serial(lua_State *L) {
  if (!loop_is_simulated(loop_of(L))) return 0;
  lua_pushinteger(L, (lua_Integer)simulation_of(L)->serial);
  return 1;
}

/* The name of the host that has this name or address, or nil. */
static int find_host(lua_State *L) {
  const char *name = argument_text(L, 1);
  const Host *host = find_declared(simulation_of(L), name);
  lua_pushstring(L, host != NULL ? host->name : NULL);
  return 1;
}

/* start(name, options, fn, ...) gives the task. It is a child of the enclosing run; but
 * a host that another starts must not crash with that one. */
static int start(lua_State *L) {
  Host *host = check_host(L, 1);
  const Task *spawner = loop_current(loop_of(L));
  bool is_on_main = spawner != NULL && boot_of(simulation_of(L), spawner) == NULL;
  Group *run = is_on_main ? group_enclosing_run(spawner->scope) : loop_root(loop_of(L));
  simulation_start_host(L, host, tasks_spawn(L, run, 2));
  return 1;
}

/* Renames the running task, since the first of every run is called "main". */
static int name_task(lua_State *L) {
  Task *task = loop_current(loop_of(L));
  task->label = argument_text(L, 1);
  task_push(L, task);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, TASK_NAME);
  return 0;
}

/* crash(name, task) */
static int crash(lua_State *L) {
  Host *host = check_host(L, 1);
  simulation_crash_host(simulation_of(L), host, object_check(L, 2, &task_type));
  return 0;
}

/* link(a, b, least, most, loss) leaves what is nil as it was. */
static int set_link(lua_State *L) {
  Route *route = check_route(L);
  if (!lua_isnil(L, 3)) {
    route->least = argument_duration(L, 3);
    route->most = argument_duration(L, 4);
    route->has_latency = true;
  }
  route->loss = luaL_optnumber(L, 5, route->loss);
  simulation_retry(simulation_of(L));
  return 0;
}

/* partition(a, b, is_partitioned) */
static int set_partition(lua_State *L) {
  check_route(L)->is_partitioned = lua_toboolean(L, 3);
  simulation_retry(simulation_of(L));
  return 0;
}

int open_sim(lua_State *L) {
  static const luaL_Reg functions[] = {{"serial", serial},
                                       {"find_host", find_host},
                                       {"start", start},
                                       {"crash", crash},
                                       {"name_task", name_task},
                                       {"link", set_link},
                                       {"partition", set_partition},
                                       {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  return 1;
}

static Network *simulated_network(lua_State *L) { return &simulation_of(L)->network; }

void register_simulation(lua_State *L) {
  static const NetworkSource source = simulated_network;
  network_set_simulator(L, &source);
}

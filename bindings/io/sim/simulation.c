#include "bindings/io/sim/simulation.h"

#include "bindings/core/arguments.h"
#include "bindings/io/io_error.h"
#include "bindings/io/net/resolve.h"
#include "bindings/io/sim/bridge.h"
#include "bindings/io/sim/connections.h"
#include "bindings/io/sim/datagrams.h"
#include "bindings/io/sim/hosts.h"
#include "bindings/io/sim/sockets.h"
#include "runtime/base/report.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/cancel.h"
#include "runtime/scheduler/wait.h"

/* A host is starting until all its tasks wait, or they have taken this many steps. */
#define MOST_START_STEPS 200

static const Boot *running_boot(const Simulation *simulation) {
  return boot_of(simulation, loop_current(simulation->instrument.loop));
}

/* The functions of a Network. */

static int open_socket(Network *network, int family, int type, Socket **result) {
  Simulation *simulation = CONTAINER_OF(network, Simulation, network);
  const Boot *boot = running_boot(simulation);
  Host *host = boot != NULL ? boot->host : host_of_main(simulation);
  SimSocket *self = sim_socket_new(simulation, host, family, type);
  if (self == NULL) return UV_ENOMEM;
  self->is_dead = boot != NULL && boot->has_crashed;
  *result = &self->socket;
  return 0;
}

static int adopt(Network *network, int descriptor, Socket **result) {
  (void)network, (void)descriptor, (void)result;
  return UV_ENOTSUP;
}

static int set_option(Socket *socket, SocketOption option) {
  if (option == SOCKET_REUSE_PORT) ((SimSocket *)socket)->reuses_port = true;
  return 0;
}

static int local_address(Socket *socket, Address *address) {
  *address = ((SimSocket *)socket)->local;
  return 0;
}

static int start_listening(Socket *socket) {
  ((SimSocket *)socket)->is_listening = true;
  return 0;
}

static ssize_t send_bytes(Socket *socket, const struct iovec *pieces, int count,
                          const Address *to) {
  SimSocket *self = (SimSocket *)socket;
  return to != NULL ? sim_send_datagram(self, pieces, to) : sim_write(self, pieces, count);
}

static ssize_t receive_bytes(Socket *socket, char *into, size_t size, Address *from) {
  SimSocket *self = (SimSocket *)socket;
  return from != NULL ? sim_receive_datagram(self, into, size, from) : sim_read(self, into, size);
}

static void empty_queue(SimSocket *self) {
  if (self->type == SOCK_DGRAM)
    sim_free_all(&self->queue);
  else
    sim_drop_backlog(self);
}

static void close_socket(Socket *socket, SocketEnd end) {
  SimSocket *self = (SimSocket *)socket;
  empty_queue(self);
  sim_close_connection(self, end);
}

/* To another host, "localhost" is the host of that name first, and then itself. */
static int finish_lookup(lua_State *L, Task *task) {
  (void)task;
  size_t length = 0;
  const char *name = lua_tolstring(L, 1, &length);
  const Simulation *simulation = simulation_of(L);
  if (name[length - 1] == '.') length--;
  const Host *host = host_find(simulation, lua_pushlstring(L, name, length));
  if (host == NULL || !host->is_declared)
    return io_error_push_as(L, "EAI_NONAME", "%s: the simulation has no host of that name", name);
  lua_newtable(L);
  bool is_main = host == host_of_main(simulation);
  if (!is_main || running_boot(simulation) != NULL) {
    address_push_host(L, &host->address);
    lua_rawseti(L, -2, 1);
  }
  if (!is_main) return 1;
  lua_pushliteral(L, "127.0.0.1");
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
  return 1;
}

/* A lookup takes no time, but lets the others run, as a real one does. */
static int resolve(lua_State *L) {
  static const WaitKind kind = {.name = "a name lookup", .finish = finish_lookup};
  const char *name = argument_text(L, 1);
  Address address;
  if (*name == '\0' || strlen(name) > LONGEST_NAME || address_parse(&address, name, 0))
    return net_resolve(L); /* which has nothing to look up */
  return wait_for_turn(L, wait_enter(L), &kind, NULL);
}

/* Sockets that outlive their run point here. */
static Network functions = {.open = open_socket,
                            .adopt = adopt,
                            .set_option = set_option,
                            .bind = sim_bind,
                            .local_address = local_address,
                            .listen = start_listening,
                            .accept = sim_accept,
                            .connect = sim_connect,
                            .send = send_bytes,
                            .receive = receive_bytes,
                            .shutdown = sim_shutdown,
                            .find_loss = sim_find_loss,
                            .await = sim_await,
                            .is_ready = sim_is_ready,
                            .close = close_socket,
                            .resolve = resolve};

/* Starts and crashes. */

void simulation_retry(Simulation *simulation) {
  for (Link *link = simulation->sockets.next; link != &simulation->sockets; link = link->next)
    sim_retry_packets(CONTAINER_OF(link, SimSocket, link));
  sim_retry_datagrams(simulation);
}

static void end_start(Simulation *simulation, Host *host) {
  host->start_steps = 0;
  simulation->starting_hosts--;
  simulation_retry(simulation);
}

void simulation_start_host(lua_State *L, Host *host, Task *task) {
  Simulation *simulation = simulation_of(L);
  Boot boot = {.task_number = task->number, .host = host};
  if (!bytes_append(&simulation->boots, &boot, sizeof boot)) raise_out_of_memory(L);
  host->is_declared = true;
  host->is_down = false;
  simulation->starting_hosts += host->start_steps == 0;
  host->start_steps = MOST_START_STEPS;
  for (Link *link = simulation->sockets.next; link != &simulation->sockets; link = link->next) {
    SimSocket *each = CONTAINER_OF(link, SimSocket, link);
    if (each->host == host) sim_reset(each);
  }
}

static void kill_socket(SimSocket *self) {
  self->is_dead = true;
  if (self->is_listening || self->type == SOCK_DGRAM) list_remove(&self->place);
  if (self->peer == NULL) sim_free_all(&self->packets);
  sim_retry_packets(self);
  sim_notify(self);
}

void simulation_crash_host(Simulation *simulation, Host *host, Task *task) {
  Boot *boots = (Boot *)(void *)simulation->boots.data;
  for (size_t index = 0; index < simulation->boots.size / sizeof *boots; index++)
    if (boots[index].host == host) boots[index].has_crashed = true;
  host->is_down = simulation->has_had_crash = true;
  if (!task_has_ended(task)) scope_cancel_through_shields(&task->own_scope);
  List *all = &simulation->sockets;
  for (Link *link = all->next; link != all; link = link->next)
    if (CONTAINER_OF(link, SimSocket, link)->host == host)
      kill_socket(CONTAINER_OF(link, SimSocket, link));
  for (Link *link = all->next; link != all; link = link->next)
    if (CONTAINER_OF(link, SimSocket, link)->host == host)
      empty_queue(CONTAINER_OF(link, SimSocket, link));
  if (host->start_steps > 0) end_start(simulation, host);
}

static bool has_ready_task(const Simulation *simulation, const Host *host) {
  const Task *task = loop_first_ready(simulation->instrument.loop);
  for (; task != NULL; task = task->next_ready) {
    const Boot *boot = boot_of(simulation, task);
    if (boot != NULL && boot->host == host) return true;
  }
  return false;
}

/* A crash leaves no time to clean up, so even a shield that was opened after it is cancelled. */
static void after_step(Instrument *instrument, Task *task) {
  Simulation *simulation = (Simulation *)instrument;
  sim_notify_postponed(simulation);
  if (simulation->starting_hosts == 0 && !simulation->has_had_crash) return;
  const Boot *boot = boot_of(simulation, task);
  if (boot == NULL) return;
  Host *host = boot->host;
  if (boot->has_crashed && !task_has_ended(task) && !task_is_cancelled(task))
    scope_cancel_through_shields(&task->own_scope);
  if (host->start_steps > 0 && (--host->start_steps == 0 || !has_ready_task(simulation, host)))
    end_start(simulation, host);
}

/* The run. */

static void explain_silence(const Host *host) {
  if (host->is_down) report("note: the host '%s' has crashed, and was not restarted", host->name);
  for (Link *link = host->routes.next; link != &host->routes; link = link->next) {
    const Route *route = CONTAINER_OF(link, Route, link);
    if (route->is_partitioned)
      report("note: '%s' and '%s' are partitioned", host->name, route->other->name);
  }
}

static void on_deadlock(Instrument *instrument, Task *none) {
  (void)none;
  const Simulation *simulation = (Simulation *)instrument;
  if (!list_is_empty(&simulation->sockets))
    report("note: nothing on the simulated network can arrive any more");
  for (Link *link = simulation->hosts.next; link != &simulation->hosts; link = link->next)
    explain_silence(CONTAINER_OF(link, Host, link));
}

static void end_sockets(Simulation *simulation) {
  List *all = &simulation->sockets;
  for (Link *link = all->next; link != all; link = link->next)
    CONTAINER_OF(link, SimSocket, link)->is_dead = true;
  bridges_close(simulation);
  for (Link *link = all->next; link != all; link = link->next)
    empty_queue(CONTAINER_OF(link, SimSocket, link));
  for (Link *link = all->next, *next; link != all; link = next) {
    next = link->next;
    SimSocket *each = CONTAINER_OF(link, SimSocket, link);
    sim_socket_detach(each);
    each->socket.network = &functions;
    if (each->is_closed) sim_socket_free(each);
  }
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  Simulation *simulation = (Simulation *)instrument;
  for (Link *link = simulation->hosts.next; link != &simulation->hosts; link = link->next) {
    const Host *host = CONTAINER_OF(link, Host, link);
    if (!host->is_declared) report("note: a link was set for '%s', which is no host", host->name);
  }
  end_sockets(simulation);
  sim_drop_datagrams(simulation);
  hosts_free(simulation);
}

Simulation *simulation_of(lua_State *L) {
  static const InstrumentKind kind = {
      sizeof(Simulation),
      {[EVENT_AFTER_STEP] = after_step, [EVENT_DEADLOCK] = on_deadlock, [EVENT_STOP] = on_stop}};
  static _Atomic uint64_t last_serial;
  Loop *loop = loop_find(L);
  Simulation *simulation = instrument_find(loop, &kind);
  if (simulation != NULL) return simulation;
  simulation = instrument_attach(L, loop, &kind);
  simulation->network = functions;
  simulation->serial = ++last_serial;
  list_init(&simulation->hosts);
  list_init(&simulation->sockets);
  list_init(&simulation->bridges);
  list_init(&simulation->postponed);
  list_init(&simulation->datagrams);
  Host *main_host = host_find_or_add(simulation, "localhost");
  if (main_host == NULL) {
    instrument_detach(&simulation->instrument);
    raise_out_of_memory(L);
  }
  main_host->is_declared = true;
  return simulation;
}

const char *simulation_push_origin(lua_State *L) {
  const Simulation *simulation = simulation_of(L);
  const Boot *boot = running_boot(simulation);
  return lua_pushfstring(L, "%I.%I", (lua_Integer)simulation->serial,
                         (lua_Integer)(boot != NULL ? boot->task_number : 0));
}

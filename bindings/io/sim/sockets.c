#include "bindings/io/sim/sockets.h"

#include <stdlib.h>

#include "bindings/io/sim/addresses.h"
#include "bindings/io/sim/hosts.h"
#include "runtime/base/report.h"
#include "runtime/scheduler/run.h"

/* The ports that Linux hands out. */
#define FIRST_FREE_PORT 32768
#define FREE_PORTS 28232

/* Events. */

void sim_fail_for_memory(Loop *loop) {
  if (loop_exit_status(loop) < 0) report("the simulated network has run out of memory");
  loop_request_exit(loop, 1, true);
}

void sim_schedule(Loop *loop, Timer *timer, Nanoseconds time) {
  if (timers_deadline_of(loop_timers(loop), timer) == time) return;
  timers_stop(loop_timers(loop), timer);
  timer->is_exact = true;
  if (time != NEVER && !timers_start(loop_timers(loop), timer, time)) sim_fail_for_memory(loop);
}

static int events_of(const SimSocket *self) {
  if (self->simulation == NULL) return UV_READABLE | UV_WRITABLE;
  if (self->is_listening || self->type == SOCK_DGRAM)
    return (list_is_empty(&self->queue) ? 0 : UV_READABLE) | UV_WRITABLE;
  if (self->error != 0 || self->is_dead) return UV_READABLE | UV_WRITABLE;
  return (self->input.size > 0 || self->has_received_end ? UV_READABLE : 0) |
         (!self->is_connecting && self->unread <= SIM_BUFFER / 2 ? UV_WRITABLE : 0);
}

static void give_notice(Timer *timer) {
  SimSocket *self = CONTAINER_OF(timer, SimSocket, notice);
  int events = self->wanted & events_of(self);
  self->wanted &= ~events;
  if (events != 0) self->socket.ready(self->socket.owner, events);
}

void sim_notify(SimSocket *socket) {
  if ((socket->wanted & events_of(socket)) != 0)
    sim_schedule(sim_loop(socket), &socket->notice, loop_now(sim_loop(socket)));
}

void sim_notify_postponed(Simulation *simulation) {
  while (!list_is_empty(&simulation->postponed)) {
    SimSocket *socket = CONTAINER_OF(simulation->postponed.next, SimSocket, postponement);
    list_remove(&socket->postponement);
    sim_notify(socket);
  }
}

/* A callback that has woken a task and asks again is not answered before that task has had its
 * turn, or one event would wake all who wait. */
int sim_await(Socket *socket, int event) {
  SimSocket *self = (SimSocket *)socket;
  if (self->simulation == NULL) return UV_ENETDOWN;
  self->wanted |= event;
  const Loop *loop = sim_loop(self);
  if (self->peer != NULL || loop_current(loop) != NULL || !loop_has_ready_task(loop))
    sim_notify(self);
  else if (list_is_empty(&self->postponement))
    list_append(&self->simulation->postponed, &self->postponement);
  return UV_EAGAIN;
}

bool sim_is_ready(Socket *socket, int event) {
  return (events_of((SimSocket *)socket) & event) != 0;
}

/* Life. */

SimSocket *sim_socket_new(Simulation *simulation, Host *host, int family, int type) {
  SimSocket *self = malloc(sizeof *self);
  if (self == NULL) return NULL;
  *self = (SimSocket){.socket = {.network = &simulation->network, .descriptor = -1},
                      .simulation = simulation,
                      .host = host,
                      .family = family,
                      .type = type,
                      .notice.expire = give_notice};
  list_init(&self->place);
  list_init(&self->postponement);
  list_init(&self->queue);
  list_init(&self->packets);
  list_append(&simulation->sockets, &self->link);
  return self;
}

void sim_free_all(List *list) {
  for (Link *link = list->next, *next; link != list; link = next) {
    next = link->next;
    free(link);
  }
  list_init(list);
}

void sim_socket_detach(SimSocket *socket) {
  if (socket->simulation == NULL) return;
  timers_stop(loop_timers(sim_loop(socket)), &socket->notice);
  timers_stop(loop_timers(sim_loop(socket)), &socket->arrival);
  list_remove(&socket->link);
  list_remove(&socket->place);
  list_remove(&socket->postponement);
  sim_free_all(&socket->packets);
  bytes_clear(&socket->input);
  socket->simulation = NULL;
  socket->peer = NULL;
  socket->is_dead = true;
}

void sim_socket_free(SimSocket *socket) {
  sim_socket_detach(socket);
  free(socket);
}

/* Addresses. */

static SimSocket *next_at_port(Host *host, const SimSocket *after, int type, int port) {
  const Link *start = after != NULL ? &after->place : &host->bound;
  for (Link *link = start->next; link != &host->bound; link = link->next) {
    SimSocket *each = CONTAINER_OF(link, SimSocket, place);
    if (each->type == type && address_port(&each->local) == port) return each;
  }
  return NULL;
}

int sim_take_port(Host *host, int type) {
  for (int tries = 0; tries < FREE_PORTS; tries++) {
    int port = FIRST_FREE_PORT + host->next_port;
    host->next_port = (host->next_port + 1) % FREE_PORTS;
    if (next_at_port(host, NULL, type, port) == NULL) return port;
  }
  return 0;
}

static bool is_taken(const SimSocket *self, const Address *address) {
  int port = address_port(address);
  for (SimSocket *each = NULL; (each = next_at_port(self->host, each, self->type, port)) != NULL;) {
    if (self->reuses_port && each->reuses_port) continue;
    if (address_covers(&each->local, address) || address_covers(address, &each->local)) return true;
  }
  return false;
}

/* Any host may bind to what "localhost" resolves to. */
int sim_bind(Socket *socket, const Address *address) {
  SimSocket *self = (SimSocket *)socket;
  const Host *owner = host_at(self->simulation, self->host, address);
  if (owner != self->host && owner != host_of_main(self->simulation)) return UV_EADDRNOTAVAIL;
  self->local = owner == self->host ? *address : address_loopback_like(address);
  if (self->family != AF_UNIX && address_port(address) == 0) {
    int port = sim_take_port(self->host, self->type);
    if (port == 0) return UV_EADDRINUSE;
    address_set_port(&self->local, port);
  }
  if (self->is_dead) return 0;
  if (is_taken(self, &self->local)) return UV_EADDRINUSE;
  list_append(&self->host->bound, &self->place);
  return 0;
}

void sim_find_source(const SimSocket *socket, const Address *to, Address *source) {
  if (!address_is_local(to))
    *source = socket->host->address;
  else if (socket->local.size > 0 && !address_is_wildcard(&socket->local))
    *source = socket->local;
  else
    *source = address_loopback_like(to);
  address_set_port(source, address_port(&socket->local));
}

/* Another host reaches a socket that is bound to the loopback too, so that a server needs no other
 * settings to be simulated. Sockets that share a port take turns. */
SimSocket *sim_find_bound(Host *host, int type, const Address *address, const Host *from) {
  bool is_by_name = from != host || !address_is_local(address);
  int port = address_port(address);
  Address target = address_is_wildcard(address) ? address_loopback_like(address) : *address;
  for (SimSocket *each = NULL; (each = next_at_port(host, each, type, port)) != NULL;) {
    if (is_by_name ? each->family == AF_UNIX : !address_covers(&each->local, &target)) continue;
    if (each->reuses_port) {
      list_remove(&each->place);
      list_append(&host->bound, &each->place);
    }
    return each;
  }
  return NULL;
}

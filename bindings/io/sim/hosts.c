#include "bindings/io/sim/hosts.h"

#include <stdlib.h>
#include <strings.h>

#include "bindings/io/sim/addresses.h"
#include "runtime/base/text.h"
#include "runtime/scheduler/choices.h"

/* 198.18.0.1, in a range that is reserved for tests. The private ranges stay free for hosts that a
 * program names by address. */
#define FIRST_ADDRESS 0xC6120001U

/* Of a link that the program has not set. */
#define LONGEST_LATENCY (3 * SECOND)

/* Hosts. */

Host *host_find(const Simulation *simulation, const char *name) {
  for (Link *link = simulation->hosts.next; link != &simulation->hosts; link = link->next) {
    Host *host = CONTAINER_OF(link, Host, link);
    if (strcasecmp(host->name, name) == 0) return host;
  }
  return NULL;
}

static Host *find_by_address(const Simulation *simulation, const Address *address) {
  for (Link *link = simulation->hosts.next; link != &simulation->hosts; link = link->next) {
    Host *host = CONTAINER_OF(link, Host, link);
    if (address_has_same_host(&host->address, address)) return host;
  }
  return NULL;
}

/* A name that is an address is the host's address too. */
static Address choose_address(const Simulation *simulation, const char *name) {
  Address address;
  if (address_parse(&address, name, 0)) return address;
  address = (Address){.ip4.sin_family = AF_INET, .size = sizeof address.ip4};
  uint32_t number = FIRST_ADDRESS + simulation->host_count;
  do address.ip4.sin_addr.s_addr = htonl(number++);
  while (find_by_address(simulation, &address) != NULL);
  return address;
}

Host *host_find_or_add(Simulation *simulation, const char *name) {
  Host *host = host_find(simulation, name);
  size_t size = strlen(name) + 1;
  if (host != NULL || (host = calloc(1, sizeof *host + size)) == NULL) return host;
  memcpy(host->name, name, size);
  host->address = choose_address(simulation, name);
  host->index = simulation->host_count++;
  list_init(&host->bound);
  list_init(&host->routes);
  list_append(&simulation->hosts, &host->link);
  return host;
}

Host *host_at(const Simulation *simulation, Host *from, const Address *address) {
  if (address_is_local(address)) return from;
  Host *host = find_by_address(simulation, address);
  return host != NULL && host->is_declared ? host : NULL;
}

static void free_routes(Host *host) {
  for (Link *link = host->routes.next, *next; link != &host->routes; link = next) {
    next = link->next;
    free(CONTAINER_OF(link, Route, link));
  }
}

void hosts_free(Simulation *simulation) {
  for (Link *link = simulation->hosts.next, *next; link != &simulation->hosts; link = next) {
    next = link->next;
    free_routes(CONTAINER_OF(link, Host, link));
    free(CONTAINER_OF(link, Host, link));
  }
  bytes_clear(&simulation->boots);
}

static int compare_with_boot(const void *number, const void *boot) {
  uint32_t left = *(const uint32_t *)number, right = ((const Boot *)boot)->task_number;
  return (left > right) - (left < right);
}

Boot *boot_of(const Simulation *simulation, const Task *task) {
  size_t count = simulation->boots.size / sizeof(Boot);
  if (task == NULL || !task->background || count == 0) return NULL;
  for (const Scope *scope = &task->own_scope; scope != NULL; scope = scope->parent) {
    if (scope->kind != SCOPE_TASK || !scope->task->daemon) continue;
    Boot *boot = bsearch(&scope->task->number, simulation->boots.data, count, sizeof(Boot),
                         compare_with_boot);
    if (boot != NULL) return boot;
  }
  return NULL;
}

/* Links. */

Route *route_find(const Host *one, const Host *other) {
  const Host *first = one->index <= other->index ? one : other;
  const Host *second = first == one ? other : one;
  for (Link *link = first->routes.next; link != &first->routes; link = link->next)
    if (CONTAINER_OF(link, Route, link)->other == second) return CONTAINER_OF(link, Route, link);
  return NULL;
}

Route *route_find_or_add(Host *one, Host *other) {
  Route *route = route_find(one, other);
  if (route != NULL || (route = calloc(1, sizeof *route)) == NULL) return route;
  Host *first = one->index <= other->index ? one : other;
  route->other = first == one ? other : one;
  list_append(&first->routes, &route->link);
  return route;
}

bool host_reaches(const Host *from, const Host *to) {
  const Route *route = route_find(from, to);
  return !to->is_down && (route == NULL || (!route->is_partitioned && route->loss < 1));
}

static void describe_trip(const Trip *trip, char *text, size_t size) {
  text_append(text, size, "%s from %s", trip->what, trip->from->name);
  if (trip->to->index > 0 && trip->to != trip->from)
    text_append(text, size, " to %s", trip->to->name);
}

static void describe_latency(const Choice *choice, uint64_t value, char *text, size_t size) {
  const Trip *trip = choice->subject;
  const Route *route = route_find(trip->from, trip->to);
  Nanoseconds latency = (Nanoseconds)value + (route != NULL ? route->least : 0);
  describe_trip(trip, text, size);
  text_append(text, size, " took %s", text_of_duration(latency).text);
}

Nanoseconds trip_draw_latency(const Trip *trip) {
  const Route *route = route_find(trip->from, trip->to);
  Choice choice = {.kind = CHOICE_LATENCY,
                   .most = LONGEST_LATENCY,
                   .describe = describe_latency,
                   .subject = trip};
  if (route == NULL || !route->has_latency) return (Nanoseconds)choices_draw(trip->loop, &choice);
  choice.kind = CHOICE_LINK_LATENCY;
  choice.most = (uint64_t)(route->most - route->least);
  return route->least + (Nanoseconds)choices_draw(trip->loop, &choice);
}

/* Without a seed a link still loses its share of packets. Steps of the golden ratio spread those
 * evenly, and in no rhythm that a program could fall in with. */
static bool is_lost_without_seed(const Route *route) {
  return (double)(route->packets * 0x9E3779B97F4A7C15U >> 11) * 0x1p-53 < route->loss;
}

static void describe_loss(const Choice *choice, uint64_t value, char *text, size_t size) {
  (void)value;
  const Trip *trip = choice->subject;
  describe_trip(trip, text, size);
  bool is_spared = is_lost_without_seed(route_find(trip->from, trip->to));
  text_append(text, size, is_spared ? " was not lost" : " was lost");
}

bool trip_draw_loss(const Trip *trip) {
  Route *route = route_find(trip->from, trip->to);
  if (route == NULL || route->loss <= 0 || route->loss >= 1) return false; /* see host_reaches */
  route->packets++;
  bool is_lost = is_lost_without_seed(route);
  Choice choice = {.kind = CHOICE_LOSS,
                   .most = 1,
                   .chance = is_lost ? 1 - route->loss : route->loss,
                   .describe = describe_loss,
                   .subject = trip};
  return is_lost != (choices_draw(trip->loop, &choice) != 0);
}

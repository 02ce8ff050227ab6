#include "bindings/io/sim/datagrams.h"

#include <stdlib.h>

#include "bindings/io/sim/hosts.h"
#include "bindings/io/sim/sockets.h"

#define LARGEST_OVER_IPV4 65507
#define LARGEST_OVER_IPV6 65527

/* What a datagram takes of its socket's buffer beyond its size, so that empty ones fill it too. */
#define OVERHEAD 64

typedef struct Datagram {
  Link link; /* in the simulation's `datagrams`, and then in a socket's `queue` */
  Timer timer;
  Host *from_host, *to_host;
  Address from, to;
  size_t size;
  char data[];
} Datagram;

static void arrive(Timer *timer) {
  Datagram *datagram = CONTAINER_OF(timer, Datagram, timer);
  Host *from = datagram->from_host, *to = datagram->to_host;
  if (to->start_steps > 0) return;
  list_remove(&datagram->link);
  SimSocket *socket =
      host_reaches(from, to) ? sim_find_bound(to, SOCK_DGRAM, &datagram->to, from) : NULL;
  if (socket == NULL || socket->queued + datagram->size + OVERHEAD > SIM_BUFFER) {
    free(datagram);
    return;
  }
  socket->queued += datagram->size + OVERHEAD;
  list_append(&socket->queue, &datagram->link);
  sim_notify(socket);
}

static int launch(SimSocket *self, const struct iovec *piece, const Address *to, Host *host) {
  Trip trip = {sim_loop(self), self->host, host, "the datagram"};
  if (self->is_dead || !host_reaches(self->host, host) || trip_draw_loss(&trip)) return 0;
  Datagram *datagram = malloc(sizeof *datagram + piece->iov_len);
  if (datagram == NULL) return UV_ENOMEM;
  *datagram = (Datagram){.timer.expire = arrive,
                         .from_host = self->host,
                         .to_host = host,
                         .to = *to,
                         .size = piece->iov_len};
  memcpy(datagram->data, piece->iov_base, piece->iov_len);
  sim_find_source(self, to, &datagram->from);
  list_append(&self->simulation->datagrams, &datagram->link);
  sim_schedule(trip.loop, &datagram->timer, loop_deadline(trip.loop, trip_draw_latency(&trip)));
  return 0;
}

ssize_t sim_send_datagram(SimSocket *self, const struct iovec *piece, const Address *to) {
  if (self->simulation == NULL) return UV_ENETDOWN;
  bool is_ipv6 = to->any.sa_family == AF_INET6;
  if (is_ipv6 && self->family == AF_INET) return UV_EAFNOSUPPORT;
  if (address_port(to) == 0) return UV_EINVAL;
  if (piece->iov_len > (is_ipv6 ? LARGEST_OVER_IPV6 : LARGEST_OVER_IPV4)) return UV_EMSGSIZE;
  Host *host = host_at(self->simulation, self->host, to);
  int status = host != NULL ? launch(self, piece, to, host) : 0;
  return status < 0 ? status : (ssize_t)piece->iov_len;
}

ssize_t sim_receive_datagram(SimSocket *self, char *into, size_t size, Address *from) {
  if (list_is_empty(&self->queue)) return UV_EAGAIN;
  Datagram *datagram = CONTAINER_OF(self->queue.next, Datagram, link);
  if (size > datagram->size) size = datagram->size;
  memcpy(into, datagram->data, size);
  *from = datagram->from;
  self->queued -= datagram->size + OVERHEAD;
  list_remove(&datagram->link);
  free(datagram);
  return (ssize_t)size;
}

void sim_retry_datagrams(Simulation *simulation) {
  List *all = &simulation->datagrams;
  for (Link *link = all->next, *next; link != all; link = next) {
    next = link->next;
    Timer *timer = &CONTAINER_OF(link, Datagram, link)->timer;
    if (!timer_is_running(timer)) arrive(timer);
  }
}

void sim_drop_datagrams(Simulation *simulation) {
  List *all = &simulation->datagrams;
  for (Link *link = all->next; link != all; link = link->next)
    timers_stop(loop_timers(simulation->instrument.loop),
                &CONTAINER_OF(link, Datagram, link)->timer);
  sim_free_all(all);
}

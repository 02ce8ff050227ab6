#include "bindings/io/sim/connections.h"

#include <errno.h>
#include <stdlib.h>

#include "bindings/io/sim/addresses.h"
#include "bindings/io/sim/hosts.h"
#include "bindings/io/sim/sockets.h"
#include "runtime/base/text.h"
#include "runtime/scheduler/choices.h"

#define BACKLOG 4096

/* A lost packet is sent again after this, and after twice as long each further time. */
#define FIRST_RESEND (200 * MILLISECOND)
#define LAST_RESEND (120 * SECOND)

/* How long a lingering socket lets its peer go on sending. Sending may take no time at all, so
 * there is a limit in bytes too, of which even a small packet costs a page. */
#define LINGER_TIME (5 * SECOND)
#define LINGER_BYTES ((size_t)64 * 1024 * 1024)
#define LEAST_LINGER_COST ((size_t)4096)

typedef enum PacketKind {
  PACKET_CONNECT,
  PACKET_ACCEPT,
  PACKET_DATA,
  PACKET_END,
  PACKET_RESET
} PacketKind;

typedef struct Packet {
  Link link;
  PacketKind kind;
  Nanoseconds arrival;
  size_t size;
  char data[];
} Packet;

static void move_packets(SimSocket *self);

/* Sending. */

static const char *name_of(const SimSocket *self, PacketKind kind) {
  static const char *const names[] = {[PACKET_CONNECT] = "the new connection",
                                      [PACKET_ACCEPT] = "the answer to a new connection",
                                      [PACKET_END] = "the end of the stream",
                                      [PACKET_RESET] = "the reset"};
  if (kind != PACKET_DATA) return names[kind];
  return self->is_accepted ? "the reply" : "the request";
}

static Nanoseconds draw_delay(const SimSocket *self, PacketKind kind) {
  if (self->family == AF_UNIX) return 0;
  Trip trip = {sim_loop(self), self->host, self->remote_host, name_of(self, kind)};
  Nanoseconds delay = trip_draw_latency(&trip);
  for (Nanoseconds pause = FIRST_RESEND; pause < LAST_RESEND && trip_draw_loss(&trip); pause *= 2)
    delay = nanoseconds_add(delay, pause);
  return delay;
}

static void send_packet(SimSocket *self, Packet *packet, PacketKind kind) {
  packet->kind = kind;
  packet->arrival = loop_deadline(sim_loop(self), draw_delay(self, kind));
  list_append(&self->packets, &packet->link);
  move_packets(self);
}

static void send_signal(SimSocket *self, PacketKind kind) {
  Packet *packet = calloc(1, sizeof *packet);
  if (packet != NULL)
    send_packet(self, packet, kind);
  else
    sim_fail_for_memory(sim_loop(self));
}

void sim_reset(SimSocket *self) {
  if (self->peer == NULL || self->has_sent_reset || self->error != 0) return;
  self->has_sent_reset = true;
  send_signal(self, PACKET_RESET);
}

/* Arriving. */

static void mark_read(SimSocket *self, size_t count) {
  self->peer->unread -= count;
  sim_notify(self->peer);
}

static bool lingers_for(SimSocket *self, size_t size) {
  size_t cost = size > LEAST_LINGER_COST ? size : LEAST_LINGER_COST;
  if (cost > self->linger_budget || loop_now(sim_loop(self)) >= self->linger_end) return false;
  self->linger_budget -= cost;
  return true;
}

static void take_data(SimSocket *self, const Packet *packet) {
  if (self->is_closed && !lingers_for(self, packet->size)) {
    sim_reset(self);
    return;
  }
  self->peer->unacknowledged -= packet->size;
  if (self->is_closed)
    mark_read(self, packet->size);
  else if (!bytes_append(&self->input, packet->data, packet->size))
    sim_fail_for_memory(sim_loop(self));
}

static void take_packet(SimSocket *self, const Packet *packet) {
  if (self->is_dead || self->error != 0) return;
  if (packet->kind == PACKET_DATA) take_data(self, packet);
  if (packet->kind == PACKET_END) self->has_received_end = true;
  if (packet->kind == PACKET_RESET) {
    int reset = self->has_received_end ? UV_EPIPE : UV_ECONNRESET;
    self->error = self->is_connecting ? UV_ECONNREFUSED : reset;
  }
  self->is_connecting = false;
  sim_notify(self);
}

static void on_arrival(Timer *timer);

/* Makes the other end. A refusal needs one too, to come from. */
static void answer(SimSocket *client, SimSocket *listener) {
  SimSocket *server =
      sim_socket_new(client->simulation, client->remote_host, client->family, SOCK_STREAM);
  if (server == NULL) {
    sim_fail_for_memory(sim_loop(client));
    return;
  }
  client->peer = server;
  server->peer = client;
  server->remote_host = client->host;
  server->local = client->remote;
  server->remote = client->local;
  server->arrival.expire = on_arrival;
  server->is_accepted = true;
  server->is_closed = listener == NULL;
  if (listener == NULL) {
    sim_reset(server);
    return;
  }
  list_append(&listener->queue, &server->place);
  listener->queued++;
  sim_notify(listener);
  send_signal(server, PACKET_ACCEPT);
}

static SimSocket *find_listener(const SimSocket *client) {
  return sim_find_bound(client->remote_host, SOCK_STREAM, &client->remote, client->host);
}

static Packet *first_packet(const SimSocket *self) {
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a packet leaves the list before it is freed
  return list_is_empty(&self->packets) ? NULL : CONTAINER_OF(self->packets.next, Packet, link);
}

/* A full backlog ignores the request, which is then repeated. */
static void deliver(SimSocket *self, Packet *packet) {
  SimSocket *listener = packet->kind == PACKET_CONNECT ? find_listener(self) : NULL;
  if (listener != NULL && listener->queued >= BACKLOG) {
    packet->arrival = loop_deadline(sim_loop(self), SECOND);
    return;
  }
  list_remove(&packet->link);
  if (packet->kind == PACKET_CONNECT)
    answer(self, listener);
  else if (self->peer != NULL)
    take_packet(self->peer, packet);
  free(packet);
}

static bool is_held(const SimSocket *self) {
  if (self->family == AF_UNIX) return false;
  return !host_reaches(self->host, self->remote_host) || self->remote_host->start_steps > 0;
}

/* What is held would have to be sent again, which a host that has crashed cannot do. */
static void drop_held_packets(SimSocket *self) {
  for (Link *link = self->packets.next, *next; link != &self->packets; link = next) {
    next = link->next;
    if (CONTAINER_OF(link, Packet, link)->kind == PACKET_RESET) continue;
    list_remove(link);
    free(link);
  }
}

static bool is_finished(const SimSocket *self) {
  return self == NULL || (self->is_closed && list_is_empty(&self->packets));
}

/* A packet may be answered at once, so this may run inside itself. It therefore frees no socket,
 * but leaves that to the timer. */
static void move_packets(SimSocket *self) {
  Loop *loop = sim_loop(self);
  Packet *packet;
  while ((packet = first_packet(self)) != NULL && packet->arrival <= loop_now(loop)) {
    if (is_held(self)) {
      if (self->is_dead) drop_held_packets(self);
      break;
    }
    deliver(self, packet);
  }
  packet = first_packet(self);
  if (packet != NULL && packet->arrival > loop_now(loop))
    sim_schedule(loop, &self->arrival, packet->arrival);
  else if (is_finished(self) && is_finished(self->peer))
    sim_schedule(loop, &self->arrival, loop_now(loop));
}

static void on_arrival(Timer *timer) {
  SimSocket *self = CONTAINER_OF(timer, SimSocket, arrival), *peer = self->peer;
  move_packets(self);
  if (self->peer != peer || !is_finished(self) || !is_finished(peer)) return;
  if (peer != NULL) sim_socket_free(peer);
  sim_socket_free(self);
}

void sim_retry_packets(SimSocket *self) {
  if (!list_is_empty(&self->packets)) move_packets(self);
}

/* Connecting. */

static int connect_to_path(SimSocket *self) {
  SimSocket *listener = find_listener(self);
  if (listener == NULL) return UV_ENOENT;
  if (listener->queued >= BACKLOG) return UV_EAGAIN;
  self->local = (Address){.local.sun_family = AF_UNIX, .size = sizeof self->local.local};
  answer(self, listener);
  return self->peer != NULL ? 0 : UV_ENOMEM;
}

int sim_connect(Socket *socket, const Address *address) {
  SimSocket *self = (SimSocket *)socket;
  if (self->is_dead) return UV_ENETDOWN;
  if (address == NULL && self->is_connecting) return -EINPROGRESS;
  if (address == NULL) return self->error == UV_ECONNREFUSED ? self->error : 0;
  self->remote = *address;
  self->remote_host = host_at(self->simulation, self->host, address);
  self->arrival.expire = on_arrival;
  if (self->remote_host == NULL) return UV_EHOSTUNREACH;
  if (self->family == AF_UNIX) return connect_to_path(self);
  Address source;
  sim_find_source(self, address, &source);
  address_set_port(&source, sim_take_port(self->host, SOCK_STREAM));
  self->local = source;
  self->is_connecting = true;
  send_signal(self, PACKET_CONNECT);
  return -EINPROGRESS;
}

static SimSocket *take_pending(SimSocket *listener) {
  SimSocket *pending = CONTAINER_OF(listener->queue.next, SimSocket, place);
  list_remove(&pending->place);
  listener->queued--;
  return pending;
}

int sim_accept(Socket *listener, Socket **result, Address *peer) {
  SimSocket *self = (SimSocket *)listener;
  if (list_is_empty(&self->queue)) return UV_EAGAIN;
  SimSocket *accepted = take_pending(self);
  *peer = accepted->remote;
  *result = &accepted->socket;
  return 0;
}

void sim_drop_backlog(SimSocket *listener) {
  while (!list_is_empty(&listener->queue))
    sim_close_connection(take_pending(listener), SOCKET_RESET);
}

/* Moving bytes. */

static bool begins_tls_handshake(const Packet *packet) {
  return packet->size > 5 && packet->data[0] == 0x16 && packet->data[1] == 0x03;
}

/* A Unix socket knows at once that nobody will read. */
static bool is_shut_out(const SimSocket *self) {
  return self->family == AF_UNIX && self->peer->is_closed && self->peer->linger_budget == 0;
}

/* A host that has crashed writes into the void, so that its tasks can end without a failure. */
ssize_t sim_write(SimSocket *self, const struct iovec *pieces, int count) {
  size_t size = 0;
  for (int index = 0; index < count; index++) size += pieces[index].iov_len;
  if (self->is_dead) return self->simulation != NULL ? (ssize_t)size : UV_ENETDOWN;
  if (self->error != 0) {
    int error = self->has_told_error || self->family == AF_UNIX ? UV_EPIPE : self->error;
    self->has_told_error = true;
    return error;
  }
  if (self->has_sent_end || is_shut_out(self)) return UV_EPIPE;
  if (self->is_connecting || self->unread == SIM_BUFFER) return UV_EAGAIN;
  if (size > SIM_BUFFER - self->unread) size = SIM_BUFFER - self->unread;
  Packet *packet = malloc(sizeof *packet + size);
  if (packet == NULL) return UV_ENOMEM;
  for (packet->size = 0; packet->size < size; pieces++) {
    size_t part = pieces->iov_len < size - packet->size ? pieces->iov_len : size - packet->size;
    if (part > 0) memcpy(packet->data + packet->size, pieces->iov_base, part);
    packet->size += part;
  }
  if (begins_tls_handshake(packet)) self->is_encrypted = self->peer->is_encrypted = true;
  self->unread += size;
  self->unacknowledged += size;
  send_packet(self, packet, PACKET_DATA);
  return (ssize_t)size;
}

static void describe_split(const Choice *choice, uint64_t value, char *text, size_t size) {
  const SimSocket *self = choice->subject;
  size_t arrived = (size_t)choice->most + 1;
  text_append(text, size, "a read of %s from %s got %zu of its %zu bytes",
              name_of(self->peer, PACKET_DATA), self->remote_host->name, arrived - (size_t)value,
              arrived);
}

/* The sizes of TLS's signatures vary by chance, and must decide nothing. Its reader sees whole
 * records anyway. */
static size_t draw_read_size(const SimSocket *self, size_t size) {
  if (self->is_encrypted) return size;
  Choice choice = {
      .kind = CHOICE_SPLIT, .most = size - 1, .describe = describe_split, .subject = self};
  return size - (size_t)choices_draw(sim_loop(self), &choice);
}

ssize_t sim_read(SimSocket *self, char *into, size_t size) {
  if (self->is_dead) return UV_ENETDOWN;
  if (self->input.size == 0) {
    if (self->has_received_end) return 0;
    self->has_told_error = self->error != 0;
    return self->error != 0 ? self->error : UV_EAGAIN;
  }
  size = draw_read_size(self, size < self->input.size ? size : self->input.size);
  memcpy(into, self->input.data, size);
  bytes_consume(&self->input, size);
  mark_read(self, size);
  return (ssize_t)size;
}

/* Ending. */

int sim_shutdown(Socket *socket) {
  SimSocket *self = (SimSocket *)socket;
  if (self->is_dead || self->has_sent_end || self->peer == NULL) return 0;
  if (self->error != 0) return self->family == AF_UNIX ? 0 : self->error;
  self->has_sent_end = true;
  send_signal(self, PACKET_END);
  return 0;
}

int sim_find_loss(Socket *socket, size_t ignored) {
  const SimSocket *self = (SimSocket *)socket;
  if (self->is_dead) return 0;
  if (self->family == AF_UNIX)
    return self->error == UV_ECONNRESET && ignored == 0 ? self->error : 0;
  return self->unacknowledged > ignored ? self->error : 0;
}

/* A Unix socket has no reset to ask for: its peer gets one only for input that was left unread. */
static void tell_peer(SimSocket *self, SocketEnd end) {
  bool is_abrupt = end == SOCKET_RESET && self->family != AF_UNIX;
  bool drops_input = self->input.size > 0 && (end == SOCKET_CLOSE || end == SOCKET_RESET);
  if (is_abrupt || drops_input) {
    sim_reset(self);
    return;
  }
  if (end == SOCKET_LINGER) {
    self->linger_budget = LINGER_BYTES;
    self->linger_end = loop_deadline(sim_loop(self), LINGER_TIME);
  }
  mark_read(self, self->input.size);
  (void)sim_shutdown(&self->socket);
}

void sim_close_connection(SimSocket *self, SocketEnd end) {
  if (self->peer == NULL) { /* a request to connect that has not arrived goes with it */
    sim_socket_free(self);
    return;
  }
  self->is_closed = true;
  self->wanted = 0;
  if (!self->is_dead) tell_peer(self, end);
  bytes_clear(&self->input);
  move_packets(self);
}

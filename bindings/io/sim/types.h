/* The records of the network in memory, which all point at one another. They last for one simulated
 * run; only a socket that its user has not closed outlives that.
 *
 * Whatever happens later on this network is a timer on the loop's clock. So virtual time passes by
 * itself, and a run with no timer left is a deadlock. */
#ifndef LULL_BINDINGS_IO_SIM_TYPES_H
#define LULL_BINDINGS_IO_SIM_TYPES_H

#include "bindings/io/net/network.h"
#include "runtime/base/bytes.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/loop.h"

/* The most that a connection holds in each direction, and a UDP socket for its reader. */
#define SIM_BUFFER ((size_t)256 * 1024)

typedef struct Host {
  Link link;
  List bound;  /* its listeners and UDP sockets */
  List routes; /* to the hosts that were made no earlier */
  Address address;
  uint32_t index;
  int next_port;
  bool is_declared; /* else only a link has named it so far */
  bool is_down;
  int start_steps; /* while above 0, it is starting, and what is sent to it waits */
  char name[];
} Host;

/* What the program has set for the link between two hosts, which holds both ways. */
typedef struct Route {
  Link link;
  const Host *other;
  Nanoseconds least, most;
  double loss;
  uint64_t packets; /* that were at risk of loss */
  bool has_latency, is_partitioned;
} Route;

/* One life of a host, from a start to a crash: a task and all that are below it. */
typedef struct Boot {
  uint32_t task_number;
  Host *host;
  bool has_crashed;
} Boot;

typedef struct Simulation {
  Instrument instrument;
  Network network;
  List hosts; /* the first is "localhost" */
  List sockets, bridges;
  List postponed; /* sockets whose notice waits for the end of a step */
  List datagrams; /* on their way */
  Bytes boots;    /* an array of Boot, by task number */
  uint32_t host_count;
  size_t starting_hosts;
  bool has_had_crash;
  uint64_t serial; /* no other simulation in the process has it */
} Simulation;

typedef struct SimSocket {
  Socket socket;
  Simulation *simulation; /* NULL once the run has ended */
  Host *host;
  Link link;  /* in the simulation's `sockets` */
  Link place; /* in its host's `bound`, or in the `queue` of a listener */
  Address local, remote;
  int family, type;
  int wanted; /* the events that were asked for */
  Timer notice;
  Link postponement;
  bool reuses_port, is_listening;
  bool is_dead;   /* its host has crashed, or the run has ended */
  bool is_closed; /* by its user: a connection stays until its peer is closed too */

  List queue;    /* connections to accept, or datagrams to receive */
  size_t queued; /* how many connections, or how many bytes */

  /* Of a connection. */
  struct SimSocket *peer; /* NULL until the request to connect has arrived */
  Host *remote_host;
  List packets; /* sent, and on their way */
  Timer arrival;
  Bytes input;
  size_t unread;         /* of the bytes it has sent, those that the peer has not read */
  size_t unacknowledged; /* and those that have not arrived */
  size_t linger_budget;
  Nanoseconds linger_end;
  int error;
  bool is_connecting, is_accepted, is_encrypted;
  bool has_sent_end, has_received_end, has_sent_reset, has_told_error;
} SimSocket;

#endif

#include "bindings/io/net/linger.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

#include "runtime/base/nanoseconds.h"
#include "runtime/platform/sockets.h"

/* The system has no event for an acknowledgement, so the sockets are looked at this often. */
#define PERIOD_MILLISECONDS 250
#define PAUSE_AT_EXIT MILLISECOND

/* Lingering sockets take at most one in this many of the process's descriptors. */
#define DESCRIPTOR_SHARE 4

/* The input of one socket that is discarded before the others have a turn. */
#define CHUNK_SIZE ((size_t)64 * 1024)
#define MOST_CHUNKS 16

typedef struct Limits {
  Nanoseconds delivery;       /* for the output to arrive */
  Nanoseconds delivery_pause; /* in which none of it does */
  Nanoseconds input;          /* for the peer to finish sending */
  Nanoseconds input_pause;    /* in which it sends nothing */
} Limits;

static const Limits while_running = {30 * SECOND, 30 * SECOND, 5 * SECOND, 2 * SECOND};
static const Limits at_exit = {30 * SECOND, 2 * SECOND, 2 * SECOND, 200 * MILLISECOND};

typedef struct Lingering {
  Link link;
  LingerSet *set;
  Watch *watch; /* NULL for a socket that is not the set's to close */
  int descriptor;
  LingerTerms terms;
  size_t undelivered;
  Nanoseconds began, last_delivery, last_input;
  bool has_had_input;
} Lingering;

/* Returns false once no more can come. */
static bool discard_input(Lingering *self, Nanoseconds now) {
  char chunk[CHUNK_SIZE];
  for (int round = 0; round < MOST_CHUNKS; round++) {
    ssize_t count = recv(self->descriptor, chunk, sizeof chunk, 0);
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    self->last_input = now;
    self->has_had_input = true;
  }
  return true;
}

/* The end of the output is not waited for: a peer may acknowledge it late, and it holds no data. */
static void note_delivery(Lingering *self, Nanoseconds now) {
  size_t count = self->terms.is_tcp ? socket_count_unacknowledged(self->descriptor) : 0;
  if (count > 0 && self->watch != NULL) count--;
  if (count < self->undelivered) self->last_delivery = now;
  self->undelivered = count;
}

static bool must_go_on(Lingering *self, const Limits *limits) {
  Nanoseconds now = clock_real(), age = now - self->began;
  if (!discard_input(self, now)) return false;
  note_delivery(self, now);
  if (self->undelivered > 0)
    return age < limits->delivery && now - self->last_delivery < limits->delivery_pause;
  return self->terms.awaits_peer && age < limits->input &&
         now - self->last_input < limits->input_pause;
}

static void end(Lingering *self) {
  LingerSet *set = self->set;
  if (self->watch != NULL) watch_close(self->watch);
  list_remove(&self->link);
  free(self);
  if (--set->count == 0) (void)uv_timer_stop(&set->timer);
}

static void end_those_done(LingerSet *set, const Limits *limits) {
  for (Link *link = set->sockets.next, *next; link != &set->sockets; link = next) {
    next = link->next; /* NOLINT(clang-analyzer-unix.Malloc): `end` unlinks what it frees */
    Lingering *each = CONTAINER_OF(link, Lingering, link);
    if (!must_go_on(each, limits)) end(each);
  }
}

static void on_period(uv_timer_t *timer) {
  end_those_done(CONTAINER_OF(timer, LingerSet, timer), &while_running);
}

static void on_ready(void *owner, int events) {
  (void)events;
  Lingering *self = owner;
  if (!must_go_on(self, &while_running) || watch_await(self->watch, UV_READABLE) != UV_EAGAIN)
    end(self);
}

void linger_init(LingerSet *set, uv_loop_t *uv) {
  *set = (LingerSet){0};
  list_init(&set->sockets);
  (void)uv_timer_init(uv, &set->timer); /* always succeeds */
}

/* Returns NULL if memory ran out. */
static Lingering *add(LingerSet *set, int descriptor, LingerTerms terms) {
  Lingering *self = malloc(sizeof *self);
  if (self == NULL) return NULL;
  *self = (Lingering){.set = set, .descriptor = descriptor, .terms = terms};
  self->began = self->last_delivery = self->last_input = clock_real();
  list_append(&set->sockets, &self->link);
  if (set->count++ == 0)
    (void)uv_timer_start(&set->timer, on_period, PERIOD_MILLISECONDS, PERIOD_MILLISECONDS);
  return self;
}

static bool is_full(const LingerSet *set) {
  struct rlimit limit;
  return set->count > 1 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         set->count > limit.rlim_cur / DESCRIPTOR_SHARE;
}

void linger_close(LingerSet *set, Watch *watch, LingerTerms terms) {
  (void)shutdown(watch->descriptor, SHUT_WR); /* if it fails, so does the next `recv` */
  Lingering *self = add(set, watch->descriptor, terms);
  if (self == NULL) {
    watch_close(watch);
    return;
  }
  self->watch = watch;
  watch->ready = on_ready;
  watch->owner = self;
  on_ready(self, 0);
  if (is_full(set) && !linger_release_one(set))
    end(CONTAINER_OF(set->sockets.next, Lingering, link));
}

void linger_include(LingerSet *set, int descriptor) {
  if (socket_count_unacknowledged(descriptor) > 0)
    (void)add(set, descriptor, (LingerTerms){.is_tcp = true});
}

bool linger_release_one(LingerSet *set) {
  for (Link *link = set->sockets.next; link != &set->sockets; link = link->next) {
    Lingering *each = CONTAINER_OF(link, Lingering, link);
    if (each->undelivered > 0) continue;
    end(each);
    return true;
  }
  return false;
}

/* Only a peer that is known to be sending is given time to finish. */
void linger_finish(LingerSet *set) {
  Nanoseconds now = clock_real();
  for (Link *link = set->sockets.next; link != &set->sockets; link = link->next) {
    Lingering *each = CONTAINER_OF(link, Lingering, link);
    each->began = each->last_delivery = now;
    if (!each->has_had_input) each->last_input = now - at_exit.input_pause;
  }
  for (end_those_done(set, &at_exit); set->count > 0; end_those_done(set, &at_exit))
    (void)nanosleep(&(struct timespec){.tv_nsec = PAUSE_AT_EXIT}, NULL);
}

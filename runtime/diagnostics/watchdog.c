#include "runtime/diagnostics/watchdog.h"

#include <semaphore.h>

#include "runtime/base/traceback.h"
#include "runtime/platform/thread.h"
#include "runtime/scheduler/instrument.h"

/* Before the first look. By then the run has added its checks, and a short script has ended. */
#define FIRST_PAUSE MILLISECOND

struct Watchdog {
  Instrument instrument;
  pthread_t thread;
  bool has_thread;
  sem_t wakeup;
  pthread_mutex_t lock; /* guards the next two */
  List checks;
  bool has_looked;
  atomic_bool is_stopping;
  atomic_bool is_loop_idle;
  atomic_bool is_paused; /* until the loop is busy again */
  uint64_t seen_switches;
};

/* Only a loop that has been idle since the last look pauses the watchdog, so that one which sleeps
 * often does not pay for waking it each time. */
static bool try_pause(Watchdog *self) {
  uint64_t before = self->seen_switches;
  self->seen_switches = self->instrument.loop->switches;
  self->is_paused = self->seen_switches == before;
  if (self->is_paused && self->is_loop_idle) return true;
  self->is_paused = false;
  return false;
}

/* Returns how long the watchdog may sleep. */
static Nanoseconds run_checks(Watchdog *self) {
  Nanoseconds pause = NEVER, idle_pause = NEVER;
  pthread_mutex_lock(&self->lock);
  self->has_looked = true;
  for (Link *link = self->checks.next; link != &self->checks; link = link->next) {
    Check *check = CONTAINER_OF(link, Check, link);
    Nanoseconds wanted = check->run(check, clock_real());
    if (wanted < pause) pause = wanted;
    if (check->runs_while_idle && wanted < idle_pause) idle_pause = wanted;
  }
  pthread_mutex_unlock(&self->lock);
  return pause == idle_pause || try_pause(self) ? idle_pause : pause;
}

static void rest(Watchdog *self, Nanoseconds duration) {
  Nanoseconds end = nanoseconds_add(clock_real(), duration);
  struct timespec until = {end / SECOND, end % SECOND};
  (void)sem_clockwait(&self->wakeup, CLOCK_MONOTONIC, &until); /* an early look does no harm */
}

static void *run(void *argument) {
  Watchdog *self = argument;
  rest(self, FIRST_PAUSE);
  while (!self->is_stopping) rest(self, run_checks(self));
  return NULL;
}

void watchdog_wake(Watchdog *watchdog) {
  (void)sem_post(&watchdog->wakeup); /* fails only if it is going to wake anyway */
}

bool watchdog_is_loop_idle(const Watchdog *watchdog) { return watchdog->is_loop_idle; }

static void on_idle(Instrument *instrument, Task *none) {
  (void)none;
  ((Watchdog *)instrument)->is_loop_idle = true;
}

static void on_busy(Instrument *instrument, Task *none) {
  (void)none;
  Watchdog *self = (Watchdog *)instrument;
  self->is_loop_idle = false;
  if (self->is_paused && atomic_exchange(&self->is_paused, false)) watchdog_wake(self);
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  Watchdog *self = (Watchdog *)instrument;
  self->is_stopping = true;
  watchdog_wake(self);
  if (self->has_thread) pthread_join(self->thread, NULL);
  sem_destroy(&self->wakeup);
  pthread_mutex_destroy(&self->lock);
}

void watchdog_check_start(lua_State *L, int error) {
  if (error != 0) raise_misuse(L, "cannot start the loop's watchdog: %s", uv_strerror(-error));
}

Watchdog *watchdog_attach(lua_State *L, Loop *loop) {
  static const InstrumentKind kind = {
      sizeof(Watchdog), {[EVENT_IDLE] = on_idle, [EVENT_BUSY] = on_busy, [EVENT_STOP] = on_stop}};
  Watchdog *self = instrument_attach(L, loop, &kind);
  self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  list_init(&self->checks);
  (void)sem_init(&self->wakeup, 0, 0); /* fails only for a count that is too large */
  watchdog_check_start(L, thread_start(&self->thread, run, self));
  self->has_thread = true;
  return self;
}

void watchdog_add(Watchdog *watchdog, Check *check) {
  check->watchdog = watchdog;
  pthread_mutex_lock(&watchdog->lock);
  list_append(&watchdog->checks, &check->link);
  bool has_looked = watchdog->has_looked;
  pthread_mutex_unlock(&watchdog->lock);
  if (has_looked) watchdog_wake(watchdog);
}

void watchdog_remove(Check *check) {
  if (check->watchdog == NULL) return;
  pthread_mutex_lock(&check->watchdog->lock);
  list_remove(&check->link);
  pthread_mutex_unlock(&check->watchdog->lock);
}

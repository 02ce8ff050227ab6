#include "runtime/diagnostics/stall.h"

#include "runtime/base/traceback.h"
#include "runtime/diagnostics/lag.h"
#include "runtime/diagnostics/stall_watch.h"
#include "runtime/scheduler/task.h"

/* A hook that fires this long after it was set has waited for a C call. */
#define LONG_CALL (2 * MILLISECOND)

static const BlockingCall blocking_sleep = {
    "lull.blocking_sleep", "use lull.sleep, which lets the other tasks run meanwhile"};

static const InstrumentKind stall_kind;

static Nanoseconds clamp(Nanoseconds time, Nanoseconds least, Nanoseconds most) {
  return time < least ? least : time > most ? most : time;
}

void stall_call_begin(lua_State *L, Loop *loop, const BlockingCall *call) {
  Stall *stall = instrument_find(loop, &stall_kind);
  if (stall == NULL) return;
  pthread_mutex_lock(&stall->lock);
  site_find(L, &stall->call_site);
  stall->call_step = watchdog_step(loop);
  stall->call = call;
  pthread_mutex_unlock(&stall->lock);
}

void stall_call_end(Loop *loop) {
  Stall *stall = instrument_find(loop, &stall_kind);
  if (stall != NULL) stall->call = NULL;
}

uint64_t stall_count(const Loop *loop) {
  const Stall *stall = instrument_find(loop, &stall_kind);
  return stall != NULL ? stall->count : 0;
}

static int find_waiters(Stall *stall, Nanoseconds time) {
  return stall_find_waiters(stall, watchdog_step(stall->instrument.loop), time);
}

/* Makes `sample` the one to report. */
static void keep(Stall *stall, const StallSample *sample, Nanoseconds weight, bool causes_lag) {
  pthread_mutex_lock(&stall->lock);
  if (stall->step.weight == 0) stall->count++;
  stall->step.weight = weight;
  stall->step.causes_lag = causes_lag;
  stall->sample = *sample;
  pthread_mutex_unlock(&stall->lock);
  instrument_ask_attention(stall->instrument.loop);
}

static void find_loop(HookClient *client, lua_State *L, lua_Debug *event) {
  Stall *stall = CONTAINER_OF(client, Stall, loop_follower);
  lua_Debug frame;
  if (L != stall->finder_thread || watchdog_step(stall->instrument.loop) != stall->finder_step ||
      stall->finder.events_left <= 0) {
    client->mask = 0;
  } else if (loop_finder_take(&stall->finder, event) && traceback_is_users_level(L, 0, &frame)) {
    pthread_mutex_lock(&stall->lock);
    if (stall->step.told == TOLD_NOTHING) stall_sample_blame_lua(L, &stall->sample, true);
    pthread_mutex_unlock(&stall->lock);
  }
}

/* Not under a debugger, which would find lull's hook in place of its own meanwhile. */
static void start_finder(lua_State *L, Stall *stall) {
  if (hook_is_shared(stall->instrument.loop)) return;
  stall->finder = LOOP_FINDER_START;
  stall->finder_thread = L;
  stall->finder_step = watchdog_step(stall->instrument.loop);
  hook_want(stall->instrument.loop, &stall->loop_follower, LOOP_FINDER_MASK);
}

static void blame(lua_State *L, Stall *stall, lua_Debug *event, bool was_asleep,
                  StallSample *sample) {
  const BlockingCall *call = stall->request.call;
  bool is_c_return =
      event->event == LUA_HOOKRET && lua_getinfo(L, "S", event) && *event->what == 'C';
  if (is_c_return && call != NULL) {
    stall_sample_blame_call(L, sample, call);
  } else if (is_c_return && (was_asleep || clock_real() - stall->request.time >= LONG_CALL)) {
    stall_sample_blame_c_function(L, sample);
  } else {
    stall_sample_blame_lua(L, sample, false);
    start_finder(L, stall);
  }
}

/* Under the lock. A step may block in several places, so it is looked at again each time that it
 * has lasted twice as long, and a look stands for the time since the one before. Returns that time,
 * or 0 if an earlier sample is to stand. The one that is going to be announced has to be fresh.
 */
static Nanoseconds weigh_look(Stall *stall, Nanoseconds now) {
  Step *step = &stall->step;
  Nanoseconds age = now - step->seen, limit = stall_announce_time(stall);
  Nanoseconds weight = age > step->last_look ? age - step->last_look : 1;
  step->asked = 0;
  step->last_look = age;
  step->next_look = age < limit ? clamp(2 * age, 0, limit) : age + SECOND;
  return weight >= step->weight || age >= limit ? weight : 0;
}

static void take_sample(HookClient *client, lua_State *L, lua_Debug *event) {
  Stall *stall = CONTAINER_OF(client, Stall, sampler);
  client->mask = 0;
  uint64_t number = watchdog_step(stall->instrument.loop);
  Nanoseconds now = clock_real(), weight = 0, time = 0;
  pthread_mutex_lock(&stall->lock);
  if (number != 0 && stall->step.number == number && stall->step.asked != 0) {
    stall_follow(stall, number, now);
    weight = weigh_look(stall, now);
    time = stall_clock(stall, now);
  }
  bool was_asleep = stall->step.was_asleep;
  pthread_mutex_unlock(&stall->lock);
  int waiters = weight != 0 ? find_waiters(stall, time) : 0;
  if (waiters == 0) return;
  StallSample sample;
  blame(L, stall, event, was_asleep, &sample);
  stall_sample_name_tasks(stall->instrument.loop, &sample, waiters, time);
  keep(stall, &sample, weight, true);
}

/* Naming the waiters takes time in proportion to the tasks, which a repeat in virtual time may not
 * spend. */
static void sample_sleep(lua_State *L, Stall *stall, Nanoseconds duration, Nanoseconds end) {
  Loop *loop = stall->instrument.loop;
  pthread_mutex_lock(&stall->lock);
  bool is_worst = stall->step.slept > stall->slow && duration > stall->step.weight &&
                  stall->step.told == TOLD_NOTHING;
  bool is_repeat = is_worst && stall_log_knows(&stall->log, &stall->call_site);
  pthread_mutex_unlock(&stall->lock);
  int waiters = is_worst ? find_waiters(stall, end) : 0;
  if (waiters == 0) return;
  StallSample sample = {.task = "?"};
  stall_sample_blame_call(L, &sample, &blocking_sleep);
  if (!is_repeat || !loop->clock.is_virtual) stall_sample_name_tasks(loop, &sample, waiters, end);
  keep(stall, &sample, duration, waiters == WAITER_IO);
}

/* Its length is known, so a blocking sleep needs no watchdog, and works in virtual time. */
void stall_before_sleep(lua_State *L, Loop *loop, Nanoseconds duration) {
  Stall *stall = instrument_find(loop, &stall_kind);
  if (stall == NULL) return;
  stall_call_begin(L, loop, &blocking_sleep);
  Nanoseconds now = clock_real();
  pthread_mutex_lock(&stall->lock);
  stall_follow(stall, watchdog_step(stall->instrument.loop), now);
  stall->step.slept = nanoseconds_add(stall->step.slept, duration);
  pthread_mutex_unlock(&stall->lock);
  sample_sleep(L, stall, duration, nanoseconds_add(clock_now(&loop->clock), duration));
  pthread_mutex_lock(&stall->lock);
  if (stall->step.weight >= duration && !loop->clock.is_virtual)
    stall->step.next_look = nanoseconds_add(now - stall->step.seen, duration);
  pthread_mutex_unlock(&stall->lock);
}

void stall_after_sleep(lua_State *L, Loop *loop, Nanoseconds duration, Nanoseconds unslept) {
  Stall *stall = instrument_find(loop, &stall_kind);
  if (stall == NULL) return;
  Nanoseconds now = clock_now(&loop->clock);
  pthread_mutex_lock(&stall->lock);
  stall->step.slept -= unslept;
  stall->step.last_look = clock_real() - stall->step.seen;
  stall->step.next_look = nanoseconds_add(stall->step.last_look, stall->slow);
  pthread_mutex_unlock(&stall->lock);
  stall->clock_time = now;
  sample_sleep(L, stall, duration - unslept, now); /* I/O may have become ready */
  stall_call_end(loop);
}

/* Reports the step that has just ended, if it was a stall. */
static void on_attention(Instrument *instrument, Task *task) {
  (void)task;
  Stall *stall = (Stall *)instrument;
  Step *step = &stall->step;
  if (stall->count == stall->logged) return;
  pthread_mutex_lock(&stall->lock);
  Nanoseconds now = clock_real();
  stall_follow(stall, step->number, now);
  Nanoseconds duration = clamp(stall_duration(stall, now), step->slept, NEVER);
  if (duration > stall->slow)
    stall_log_add(&stall->log, &stall->sample, duration, step->told);
  else
    stall->count--; /* a blocking sleep was interrupted in time */
  stall->logged = stall->count;
  if (step->causes_lag && step->waiting_since != 0)
    lag_record(instrument->loop, now - step->waiting_since);
  step->told = TOLD_ALL;
  pthread_mutex_unlock(&stall->lock);
}

static void on_turn(Instrument *instrument, Task *none) {
  (void)none;
  Stall *stall = (Stall *)instrument;
  atomic_store_explicit(&stall->clock_time, instrument->loop->turn_time, memory_order_relaxed);
}

/* Reports the present step, and the counts of repeats. */
static void on_exit_now(Instrument *instrument, Task *none) {
  Stall *stall = (Stall *)instrument;
  on_attention(instrument, none);
  pthread_mutex_lock(&stall->lock);
  stall_log_close(&stall->log);
  pthread_mutex_unlock(&stall->lock);
}

static void on_stop(Instrument *instrument, Task *none) {
  Stall *stall = (Stall *)instrument;
  watchdog_remove(&stall->check);
  thread_refuse_interrupts(&stall->target);
  hook_remove(instrument->loop, &stall->sampler);
  hook_remove(instrument->loop, &stall->loop_follower);
  on_exit_now(instrument, none);
  pthread_mutex_destroy(&stall->lock);
}

static const InstrumentKind stall_kind = {sizeof(Stall),
                                          {[EVENT_ATTENTION] = on_attention,
                                           [EVENT_TURN] = on_turn,
                                           [EVENT_EXIT] = on_exit_now,
                                           [EVENT_STOP] = on_stop}};

void stall_attach(lua_State *L, Loop *loop, Watchdog *watchdog, Nanoseconds slow) {
  Stall *stall = instrument_attach(L, loop, &stall_kind);
  stall->slow = slow;
  stall->period = clamp(slow / 10, MILLISECOND, 50 * MILLISECOND);
  stall->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  stall->check.run = stall_watch;
  stall->target.receive = stall_set_hook;
  stall->sampler.run = take_sample;
  stall->loop_follower.run = find_loop;
  hook_add(loop, &stall->sampler);
  hook_add(loop, &stall->loop_follower);
  watchdog_check_start(L, thread_accept_interrupts(&stall->target));
  watchdog_add(watchdog, &stall->check);
}

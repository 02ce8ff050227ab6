/* The loop's side of the blocking report. */
#include "runtime/diagnostics/stall.h"

#include "runtime/base/traceback.h"
#include "runtime/diagnostics/parts.h"
#include "runtime/scheduler/task.h"

/* A probe that fires this long after it was armed has waited for a C call. */
#define LONG_CALL (2 * MILLISECOND)

static const BlockingCall blocking_sleep = {
    "lull.blocking_sleep", "use lull.sleep, which lets the other tasks run meanwhile"};

static Nanoseconds clamp(Nanoseconds time, Nanoseconds least, Nanoseconds most) {
  return time < least ? least : time > most ? most : time;
}

void stall_start(Monitor *monitor) {
  Stall *stall = &monitor->stall;
  stall->slow = monitor->loop->options.slow;
  stall->period = clamp(stall->slow / 10, MILLISECOND, 50 * MILLISECOND);
  stall->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  if (pthread_getcpuclockid(monitor->thread, &stall->cpu_clock) != 0)
    stall->cpu_clock = CLOCK_PROCESS_CPUTIME_ID;
  restart_init(&stall->glimpse.restart);
}

void stall_stop(Monitor *monitor) {
  stall_flush(monitor);
  pthread_mutex_destroy(&monitor->stall.lock);
}

void monitor_call_begin(lua_State *L, Loop *loop, const BlockingCall *call) {
  if (loop == NULL || loop->monitor == NULL || loop->options.slow == 0) return;
  Stall *stall = &loop->monitor->stall;
  monitor_call_end(loop);
  site_find(L, &stall->call_site);
  atomic_store_explicit(&stall->call_step, monitor_step(loop->monitor), memory_order_relaxed);
  atomic_store_explicit(&stall->call, call, memory_order_release);
}

void monitor_call_end(Loop *loop) {
  if (loop == NULL || loop->monitor == NULL) return;
  atomic_store_explicit(&loop->monitor->stall.call, NULL, memory_order_relaxed);
  atomic_signal_fence(memory_order_seq_cst);
}

static bool awaits_io(const Loop *loop) {
  return loop->waiting[SOURCE_WORK] + loop->waiting[SOURCE_PEER] > 0;
}

void stall_glimpse(Monitor *monitor, void *context) {
  Stall *stall = &monitor->stall;
  Glimpse *glimpse = &stall->glimpse;
  if (!glimpse->is_wanted) return;
  const Task *task = monitor->loop->current;
  glimpse->step = task != NULL ? monitor_step(monitor) : 0;
  glimpse->call = stall->call_step == glimpse->step ? stall->call : NULL;
  if (glimpse->call != NULL) glimpse->site = stall->call_site;
  if (glimpse->step != 0) task_tree_copy_label(&glimpse->label, task);
  glimpse->awaits_io = awaits_io(monitor->loop);
  Restart restart = glimpse->restart;
  stall->glimpse_time = clock_real();
  stall->glimpsed_call = glimpse->call;
  glimpse->is_wanted = false;
  monitor->loop->attention = true;
  restart_finish_call(&restart, context);
}

static int find_waiters(Monitor *monitor, Nanoseconds time) {
  int waiters = stall_find_waiters(monitor, monitor_step(monitor), time);
  return awaits_io(monitor->loop) ? waiters : waiters & ~WAITER_IO;
}

/* Makes `sample` the one to report. */
static void keep(Monitor *monitor, const StallSample *sample, Nanoseconds weight, bool causes_lag) {
  Stall *stall = &monitor->stall;
  pthread_mutex_lock(&stall->lock);
  if (stall->step.weight == 0) stall->count++;
  stall->step.weight = weight;
  stall->step.causes_lag = causes_lag;
  stall->sample = *sample;
  pthread_mutex_unlock(&stall->lock);
  monitor->loop->attention = true;
}

static void find_loop(lua_State *L, lua_Debug *event) {
  Monitor *monitor = monitor_find(L);
  if (monitor == NULL) {
    lua_sethook(L, NULL, 0, 0);
    return;
  }
  Stall *stall = &monitor->stall;
  lua_Debug frame;
  if (L != stall->finder_thread || monitor_step(monitor) != stall->finder_step ||
      stall->finder.events_left <= 0) {
    probe_set_hook(&monitor->probe, L, NULL, 0, 0);
  } else if (loop_finder_take(&stall->finder, event) && traceback_is_users_level(L, 0, &frame)) {
    pthread_mutex_lock(&stall->lock);
    if (stall->step.told == TOLD_NOTHING) stall_sample_blame_lua(L, &stall->sample, true);
    pthread_mutex_unlock(&stall->lock);
  }
}

static void start_finder(lua_State *L, Monitor *monitor) {
  Stall *stall = &monitor->stall;
  if (lua_gethook(L) != NULL && lua_gethook(L) != find_loop) return;
  stall->finder = LOOP_FINDER_START;
  stall->finder_thread = L;
  stall->finder_step = monitor_step(monitor);
  probe_set_hook(&monitor->probe, L, find_loop, LOOP_FINDER_MASK, 0);
}

static void blame(lua_State *L, Monitor *monitor, lua_Debug *event, bool was_asleep,
                  StallSample *sample) {
  const Stall *stall = &monitor->stall;
  bool is_c_return =
      event->event == LUA_HOOKRET && lua_getinfo(L, "S", event) && *event->what == 'C';
  if (is_c_return && stall->glimpsed_call != NULL) {
    stall_sample_blame_call(L, sample, stall->glimpsed_call);
  } else if (is_c_return && (was_asleep || clock_real() - stall->glimpse_time >= LONG_CALL)) {
    stall_sample_blame_c_function(L, sample);
  } else {
    stall_sample_blame_lua(L, sample, false);
    start_finder(L, monitor);
  }
}

/* Under the lock. A step may block in several places, so it is looked at again each time that it
 * has lasted twice as long, and a look stands for the time since the one before. Returns that time,
 * or 0 if an earlier sample is to stand. The one that is going to be announced has to be fresh.
 */
static Nanoseconds weigh_look(Stall *stall, Nanoseconds now) {
  Step *step = &stall->step;
  Nanoseconds age = now - step->seen, patience = stall_patience(stall);
  Nanoseconds weight = age > step->last_look ? age - step->last_look : 1;
  step->asked = 0;
  step->last_look = age;
  step->next_look = age < patience ? clamp(2 * age, 0, patience) : age + SECOND;
  return weight >= step->weight || age >= patience ? weight : 0;
}

void stall_look(lua_State *L, Monitor *monitor, lua_Debug *event) {
  Stall *stall = &monitor->stall;
  uint64_t number = monitor_step(monitor);
  Nanoseconds now = clock_real(), weight = 0, time = 0;
  pthread_mutex_lock(&stall->lock);
  if (number != 0 && stall->step.number == number && stall->step.asked != 0) {
    stall_follow(monitor, number, now);
    weight = weigh_look(stall, now);
    time = stall_clock(monitor, now);
  }
  bool was_asleep = stall->step.was_asleep;
  pthread_mutex_unlock(&stall->lock);
  int waiters = weight != 0 ? find_waiters(monitor, time) : 0;
  if (waiters == 0) return;
  StallSample sample;
  blame(L, monitor, event, was_asleep, &sample);
  stall_sample_name_tasks(monitor->loop, &sample, waiters, time);
  keep(monitor, &sample, weight, true);
}

/* Naming the waiters takes time in proportion to the tasks, which a repeat in virtual time may not
 * spend. */
static void sight_sleep(lua_State *L, Monitor *monitor, Nanoseconds duration, Nanoseconds end) {
  Stall *stall = &monitor->stall;
  Loop *loop = monitor->loop;
  pthread_mutex_lock(&stall->lock);
  bool is_worst = stall->step.slept > stall->slow && duration > stall->step.weight &&
                  stall->step.told == TOLD_NOTHING;
  bool is_repeat = is_worst && stall_log_knows(&stall->log, &stall->call_site);
  pthread_mutex_unlock(&stall->lock);
  int waiters = is_worst ? find_waiters(monitor, end) : 0;
  if (waiters == 0) return;
  StallSample sample = {.task = "?"};
  stall_sample_blame_call(L, &sample, &blocking_sleep);
  if (!is_repeat || !loop->clock.is_virtual) stall_sample_name_tasks(loop, &sample, waiters, end);
  keep(monitor, &sample, duration, waiters == WAITER_IO);
}

/* Its length is known, so a blocking sleep needs no watchdog, and works in virtual time. */
void stall_before_sleep(lua_State *L, Monitor *monitor, Nanoseconds duration) {
  Stall *stall = &monitor->stall;
  Loop *loop = monitor->loop;
  monitor_call_begin(L, loop, &blocking_sleep);
  Nanoseconds now = clock_real();
  pthread_mutex_lock(&stall->lock);
  stall_follow(monitor, monitor_step(monitor), now);
  stall->step.slept = nanoseconds_add(stall->step.slept, duration);
  pthread_mutex_unlock(&stall->lock);
  sight_sleep(L, monitor, duration, nanoseconds_add(clock_now(&loop->clock), duration));
  pthread_mutex_lock(&stall->lock);
  if (stall->step.weight >= duration && !loop->clock.is_virtual)
    stall->step.next_look = nanoseconds_add(now - stall->step.seen, duration);
  pthread_mutex_unlock(&stall->lock);
}

void stall_after_sleep(lua_State *L, Monitor *monitor, Nanoseconds duration, Nanoseconds unslept) {
  Stall *stall = &monitor->stall;
  Loop *loop = monitor->loop;
  Nanoseconds now = clock_now(&loop->clock);
  pthread_mutex_lock(&stall->lock);
  stall->step.slept -= unslept;
  stall->step.last_look = clock_real() - stall->step.seen;
  stall->step.next_look = nanoseconds_add(stall->step.last_look, stall->slow);
  pthread_mutex_unlock(&stall->lock);
  stall->clock_time = now;
  sight_sleep(L, monitor, duration - unslept, now); /* I/O may have become ready */
  monitor_call_end(loop);
}

void stall_end_step(Monitor *monitor) {
  Stall *stall = &monitor->stall;
  Step *step = &stall->step;
  if (stall->count == stall->logged) return;
  pthread_mutex_lock(&stall->lock);
  Nanoseconds now = clock_real();
  stall_follow(monitor, step->number, now);
  Nanoseconds duration = clamp(stall_duration(monitor, now), step->slept, NEVER);
  if (duration > stall->slow)
    stall_log_add(&stall->log, &stall->sample, duration, step->told);
  else
    stall->count--; /* a blocking sleep was interrupted in time */
  stall->logged = stall->count;
  if (step->causes_lag && step->waiting_since != 0)
    lag_record(&monitor->lag, clock_now(&monitor->loop->clock), now - step->waiting_since);
  step->told = TOLD_ALL;
  pthread_mutex_unlock(&stall->lock);
}

void stall_flush(Monitor *monitor) {
  stall_end_step(monitor);
  pthread_mutex_lock(&monitor->stall.lock);
  stall_log_close(&monitor->stall.log);
  pthread_mutex_unlock(&monitor->stall.lock);
}

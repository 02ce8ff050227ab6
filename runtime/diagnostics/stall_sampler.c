#include "runtime/diagnostics/stall_sampler.h"

#include "runtime/base/traceback.h"
#include "runtime/diagnostics/stall_watch.h"
#include "runtime/scheduler/task.h"

/* A hook that runs after this much processor time has been waiting for a C call to return. */
#define LONG_CALL (2 * MILLISECOND)

const BlockingCall stall_blocking_sleep = {
    "lull.blocking_sleep", "use lull.sleep, which lets the other tasks run meanwhile"};

/* Adding a sample to the step. */

/* The step's age for the next sample. They become rarer as it goes on, and quickly so beside a hook
 * that counts. One is always due for the announcement. */
static Nanoseconds time_next_sample(const Stall *stall, Nanoseconds age) {
  Nanoseconds limit = stall_announce_time(stall);
  Nanoseconds next = hook_is_counting(stall->instrument.loop) ? 4 * age : age + age / 8;
  return age < limit && next > limit ? limit : next;
}

/* Under the lock. Samples of Lua code in a row become one, which the loop finder may then place. */
static void add_to_step(Stall *stall, StallSample *sample) {
  StepSamples *samples = &stall->samples;
  Nanoseconds age = episode_real_age(stall, &stall->step);
  if (sample->weight == 0) sample->weight = age > samples->taken_at ? age - samples->taken_at : 1;
  if (samples->latest.kind == SAMPLE_LUA && sample->kind == SAMPLE_LUA)
    sample->weight += samples->latest.weight;
  else if (samples->latest.weight != 0)
    stall_tally_add(&samples->tally, &samples->latest);
  samples->latest = *sample;
  samples->taken_at = age;
  samples->due_at = time_next_sample(stall, age);
  stall->is_sample_wanted = false;
  stall->step_needs_ending = true;
  instrument_ask_attention(stall->instrument.loop);
}

/* Naming takes time in proportion to the tasks, so it is repeated only when the episode has become
 * twice as old; and a repeat in virtual time, where there may be millions, goes without. */
static void name_waiters(Stall *stall, Episode *episode, const Task *task) {
  Loop *loop = stall->instrument.loop;
  pthread_mutex_lock(&stall->lock);
  Nanoseconds age = episode_age(stall, episode), time = stall_loop_time(stall, episode);
  bool is_due = episode == &stall->turn ? stall_turn_delay(stall) > stall->slow : episode->is_stall;
  is_due = is_due && episode->is_open && age / 2 >= episode->named_at &&
           !(loop->clock.is_virtual && stall_log_knows(&stall->log, &stall->samples.latest));
  int waiters = episode->waiters;
  pthread_mutex_unlock(&stall->lock);
  if (!is_due) return;
  WaiterNames names = waiters_name(loop, task, waiters, time);
  pthread_mutex_lock(&stall->lock);
  episode->names = names;
  episode->named_at = age;
  pthread_mutex_unlock(&stall->lock);
}

/* Under the lock, and within the step. This thread can see waiters that the watchdog cannot. */
static void look_for_waiters(Stall *stall) {
  Episode *step = &stall->step;
  if (!episode_is_long(stall, step)) return;
  episode_note_waiters(stall, step,
                       waiters_find_all(stall->instrument.loop, stall_loop_time(stall, step)));
}

/* Returns whether the step is a stall. Once a step has ended, its own new waits would be taken for
 * waiters, so none are looked for then. */
static bool keep(Stall *stall, const Task *task, StallSample *sample) {
  Loop *loop = stall->instrument.loop;
  stall_sample_name_task(sample, task);
  pthread_mutex_lock(&stall->lock);
  stall_catch_up(stall, loop->switches, false);
  add_to_step(stall, sample);
  if (task == loop->current) look_for_waiters(stall);
  bool is_stall = stall->step.is_stall;
  pthread_mutex_unlock(&stall->lock);
  name_waiters(stall, is_stall ? &stall->step : &stall->turn, task);
  return is_stall;
}

/* Finding the first line of a loop. */

static void follow_loop(HookClient *client, lua_State *L, lua_Debug *event) {
  Stall *stall = CONTAINER_OF(client, Stall, loop_follower);
  lua_Debug frame;
  if (L != stall->finder_thread || watchdog_step(stall->instrument.loop) != stall->finder_step ||
      stall->finder.events_left <= 0) {
    client->mask = 0;
  } else if (loop_finder_take(&stall->finder, event) && traceback_is_users_level(L, 0, &frame)) {
    pthread_mutex_lock(&stall->lock);
    stall_sample_blame_lua(L, &stall->samples.latest, true);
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

/* The samples that the watchdog asks for. */

/* Whether the hook was set in this step, for a sample that is still to be taken. */
static bool is_requested(const Stall *stall) {
  return stall->is_sample_wanted && stall->request.settings > 0 &&
         stall->request.step == stall->instrument.loop->switches;
}

/* Whether something has kept the hook from running at once. */
static bool was_held_back(const Stall *stall) {
  return stall->request.found_asleep ||
         thread_own_cpu_time() - stall->request.first_cpu_time >= LONG_CALL;
}

/* This also stops the finder, which must not correct any sample but its own. */
static void close_request(Stall *stall) {
  stall->sampler.mask = stall->loop_follower.mask = 0;
  stall_request_clear(&stall->request);
}

static bool is_c_level(lua_State *L, int level) {
  lua_Debug frame;
  return lua_getstack(L, level, &frame) && lua_getinfo(L, "S", &frame) && *frame.what == 'C';
}

/* Whether a C function ran up to this event. One that builds a long string, as file:read and
 * string.gsub do, calls the C function that frees its buffer before it returns. */
static bool was_in_c_function(lua_State *L, const lua_Debug *event) {
  if (event->event == LUA_HOOKCALL) return is_c_level(L, 0) && is_c_level(L, 1);
  return event->event == LUA_HOOKRET && is_c_level(L, 0);
}

static void sample_in_hook(HookClient *client, lua_State *L, lua_Debug *event) {
  Stall *stall = CONTAINER_OF(client, Stall, sampler);
  const Task *task = stall->instrument.loop->current;
  client->mask = 0;
  stall->call = NULL; /* no hook runs inside it, so it must have raised */
  if (task == NULL || !is_requested(stall)) return;
  StallSample sample = {0};
  if (stall_request_met_finalizer(&stall->request))
    stall_sample_blame_finalizer(&sample);
  else if (was_in_c_function(L, event) && was_held_back(stall))
    stall_sample_blame_c_function(L, &sample);
  else
    stall_sample_blame_lua(L, &sample, false);
  close_request(stall);
  if (keep(stall, task, &sample) && sample.kind == SAMPLE_LUA) start_finder(L, stall);
}

static void blame_known_call(lua_State *L, StallSample *sample, const BlockingCall *call) {
  stall_sample_blame_call(L, sample, call);
  if (stall_is_in_finalizer(L)) sample->kind = SAMPLE_FINALIZER;
}

void stall_sample_call(lua_State *L, Stall *stall, const BlockingCall *call) {
  const Task *task = stall->instrument.loop->current;
  if (task == NULL || !is_requested(stall) || !was_held_back(stall)) return;
  StallSample sample = {0};
  blame_known_call(L, &sample, call);
  close_request(stall);
  keep(stall, task, &sample);
}

/* A task that waits was last in the C function that it waits in. A stall needs some sample, even if
 * it ended before any request reached it. */
void stall_sample_ended_step(Stall *stall, const Task *task) {
  if (!stall->is_sample_wanted) return;
  pthread_mutex_lock(&stall->lock);
  bool lacks_sample = stall->step.is_open && stall->step.is_stall && !stall->samples.latest.weight;
  pthread_mutex_unlock(&stall->lock);
  if (!is_requested(stall) && !lacks_sample) return;
  lua_State *L = task_has_ended(task) ? NULL : task->active;
  StallSample sample = {0};
  if (stall_request_met_finalizer(&stall->request))
    stall_sample_blame_finalizer(&sample);
  else if (L != NULL && was_held_back(stall))
    stall_sample_blame_c_function(L, &sample);
  else
    stall_sample_blame_lua(L, &sample, false);
  close_request(stall);
  keep(stall, task, &sample);
}

/* Blocking sleeps. Their length is known, so they need no watchdog, and work in virtual time. */

/* A sleep that is going to be announced leaves the watchdog all that there is to say. */
static void prepare_announcement(lua_State *L, Stall *stall, Nanoseconds duration) {
  Loop *loop = stall->instrument.loop;
  StallSample sample = {0};
  blame_known_call(L, &sample, &stall_blocking_sleep);
  stall_sample_name_task(&sample, loop->current);
  Nanoseconds end = loop_deadline(loop, duration);
  WaiterNames names = waiters_name(loop, loop->current, waiters_find_all(loop, end), end);
  pthread_mutex_lock(&stall->lock);
  stall->call_sample = sample;
  stall->step.names = names;
  pthread_mutex_unlock(&stall->lock);
}

void stall_sample_before_sleep(lua_State *L, Stall *stall, Nanoseconds duration) {
  Loop *loop = stall->instrument.loop;
  pthread_mutex_lock(&stall->lock);
  Episode *step = stall_catch_up(stall, loop->switches, false);
  if (loop_has_ready_task(loop) && step->waiting_since == NEVER)
    step->waiting_since = episode_age(stall, step);
  stall->sleep_start = stall->clock.time;
  pthread_mutex_unlock(&stall->lock);
  if (!loop->clock.is_virtual && duration >= stall_announce_time(stall))
    prepare_announcement(L, stall, duration);
}

/* Under the lock. */
static void count_sleep(Stall *stall, Nanoseconds duration) {
  Loop *loop = stall->instrument.loop;
  Episode *step = stall_catch_up(stall, loop->switches, false);
  stall->samples.has_slept = true;
  if (loop->clock.is_virtual) {
    step->virtual_sleep = nanoseconds_add(step->virtual_sleep, duration);
    stall->turn_time = loop_now(loop);
    stall->turn_needs_ending = true;
  } else {
    stall->clock.time = stall->sleep_start + duration;
  }
  stall_note_turn_waiters(stall, waiters_find(loop, loop_now(loop), stall->was_polled));
}

void stall_sample_after_sleep(lua_State *L, Stall *stall, Nanoseconds duration) {
  const Task *task = stall->instrument.loop->current;
  StallSample sample = {.weight = duration};
  blame_known_call(L, &sample, &stall_blocking_sleep);
  stall_sample_name_task(&sample, task);
  close_request(stall);
  pthread_mutex_lock(&stall->lock);
  stall->call = NULL;
  count_sleep(stall, duration);
  add_to_step(stall, &sample);
  look_for_waiters(stall);
  bool is_stall = stall->step.is_stall;
  pthread_mutex_unlock(&stall->lock);
  name_waiters(stall, is_stall ? &stall->step : &stall->turn, task);
}

void stall_sampler_open(Stall *stall) {
  stall->sampler.run = sample_in_hook;
  stall->loop_follower.run = follow_loop;
  hook_add(stall->instrument.loop, &stall->sampler);
  hook_add(stall->instrument.loop, &stall->loop_follower);
}

void stall_sampler_close(Stall *stall) {
  hook_remove(stall->instrument.loop, &stall->sampler);
  hook_remove(stall->instrument.loop, &stall->loop_follower);
}

#include "runtime/diagnostics/profile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/report.h"
#include "runtime/base/traceback.h"
#include "runtime/diagnostics/profile_stacks.h"
#include "runtime/platform/thread.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/task.h"

/* The kernel rounds this up to its tick, which is 1 to 10 ms. */
#define SAMPLE_PERIOD MILLISECOND

typedef struct Profile {
  Instrument instrument;
  InterruptTarget target;
  HookClient sampler;
  /* From the signal handler: its latest reading of the processor time, and what has passed without
   * being recorded yet. A long C call gathers the time of many signals before the hook can run. */
  _Atomic Nanoseconds last_reading, in_step, between_steps;
  ProfileStacks stacks;
  int file; /* -1 if it is not open */
  char *path;
} Profile;

static void on_interrupt(InterruptTarget *target) {
  Profile *profile = CONTAINER_OF(target, Profile, target);
  Loop *loop = profile->instrument.loop;
  Nanoseconds now = thread_own_cpu_time();
  Nanoseconds spent = now - atomic_exchange(&profile->last_reading, now);
  if (loop->current == NULL) {
    profile->between_steps += spent;
    return;
  }
  profile->in_step += spent;
  hook_want(loop, &profile->sampler, HOOK_NEXT);
  instrument_ask_attention(loop);
}

static void record(Profile *profile, const Task *task, lua_State *thread, int level) {
  Nanoseconds spent = atomic_exchange(&profile->in_step, 0);
  if (spent > 0) profile_stacks_add(&profile->stacks, task, thread, level, spent);
}

/* A function that is only now being called has not taken the time. */
static void take_sample(HookClient *client, lua_State *L, lua_Debug *event) {
  Profile *profile = CONTAINER_OF(client, Profile, sampler);
  const Task *task = profile->instrument.loop->current;
  client->mask = 0;
  if (task != NULL) record(profile, task, L, event->event == LUA_HOOKCALL);
}

/* The step ended before the hook could run, so the time was spent in the call at which it waits. */
static void on_attention(Instrument *instrument, Task *task) {
  Profile *profile = (Profile *)instrument;
  if (task == NULL || profile->in_step == 0) return;
  profile->sampler.mask = 0;
  record(profile, task, task_has_ended(task) ? NULL : task->active, 0);
}

static void write_file(Profile *profile) {
  profile->stacks.between = profile->between_steps;
  int error = profile_stacks_write(&profile->stacks, profile->file) ? 0 : errno;
  if (close(profile->file) != 0 && error == 0) error = errno;
  if (error != 0) report("cannot write the profile to '%s': %s", profile->path, strerror(error));
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  Profile *profile = (Profile *)instrument;
  thread_refuse_interrupts(&profile->target);
  hook_remove(instrument->loop, &profile->sampler);
  if (profile->file >= 0) write_file(profile);
  profile_stacks_free(&profile->stacks);
  free(profile->path);
}

static void on_exit_now(Instrument *instrument, Task *none) {
  on_stop(instrument, none);
  instrument_detach(instrument);
}

void profile_attach(lua_State *L, Loop *loop, const char *path) {
  static const InstrumentKind kind = {
      sizeof(Profile),
      {[EVENT_ATTENTION] = on_attention, [EVENT_EXIT] = on_exit_now, [EVENT_STOP] = on_stop}};
  Profile *profile = instrument_attach(L, loop, &kind);
  profile->file = -1;
  profile->sampler.run = take_sample;
  hook_add(loop, &profile->sampler);
  profile->path = strdup(path);
  if (profile->path == NULL) raise_out_of_memory(L);
  profile->file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (profile->file < 0)
    raise_misuse(L, "cannot write the profile to '%s': %s", path, strerror(errno));
  profile->last_reading = thread_own_cpu_time();
  profile->target.receive = on_interrupt;
  int error = thread_accept_interrupts(&profile->target);
  if (error == 0) error = thread_interrupt_periodically(&profile->target, SAMPLE_PERIOD);
  if (error != 0) raise_misuse(L, "cannot start the profiler: %s", strerror(error));
}

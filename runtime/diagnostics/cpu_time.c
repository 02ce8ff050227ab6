#include "runtime/diagnostics/cpu_time.h"

#include <stdlib.h>

#include "runtime/platform/thread.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/loop.h"

/* How often the clock is read after each look. */
#define READINGS_PER_LOOK 24

/* The time between looks varies, so that they cannot keep in step with a periodic task. */
#define LONGEST_PAUSE (20 * MILLISECOND)

/* The most that one step is charged for earlier steps, which no look fell in. */
#define MOST_CARRIED (20 * MILLISECOND)

typedef enum Look { LOOK_NONE, LOOK_AT_IDLE_LOOP, LOOK_AT_BUSY_LOOP } Look;

typedef struct CpuMeter {
  Instrument instrument;
  Check check;
  unsigned random;    /* the watchdog's */
  _Atomic(Look) look; /* the latest, until the loop's thread has taken it */
  int readings_left;
  Nanoseconds last_reading;
  Nanoseconds carried; /* not timed exactly, and not charged yet because the loop was idle */
} CpuMeter;

static const InstrumentKind meter_kind;

static Nanoseconds look_at_loop(Check *check, Nanoseconds now) {
  (void)now;
  CpuMeter *meter = CONTAINER_OF(check, CpuMeter, check);
  Loop *loop = meter->instrument.loop;
  meter->look = watchdog_is_loop_idle(check->watchdog) ? LOOK_AT_IDLE_LOOP : LOOK_AT_BUSY_LOOP;
  if (watchdog_step(loop) != 0 || loop_has_ready_task(loop)) instrument_ask_attention(loop);
  return MILLISECOND + rand_r(&meter->random) % (LONGEST_PAUSE - MILLISECOND);
}

static Nanoseconds time_since_last_reading(CpuMeter *meter) {
  Nanoseconds before = meter->last_reading;
  meter->last_reading = thread_own_cpu_time();
  return meter->last_reading > before ? meter->last_reading - before : 0;
}

/* Returns what to charge for a stretch of steps that were not timed, which `look` has ended. */
static Nanoseconds settle_untimed(CpuMeter *meter, Look look, Nanoseconds spent) {
  spent += meter->carried;
  meter->carried = look == LOOK_AT_BUSY_LOOP ? 0 : spent < MOST_CARRIED ? spent : MOST_CARRIED;
  return look == LOOK_AT_BUSY_LOOP ? spent : 0;
}

/* Attention is asked for only then, since it has a host step the loop again without sleeping. */
static bool is_step_next(const Loop *loop) {
  return loop->current != NULL || loop_has_ready_task(loop) ||
         timers_next_deadline(&loop->timers) <= loop_now(loop);
}

/* Between batches `task` is NULL, and the time is the loop's own. */
static void charge(Instrument *instrument, Task *task) {
  CpuMeter *meter = (CpuMeter *)instrument;
  if (meter->readings_left == 0 && meter->look == LOOK_NONE) return;
  Look look = atomic_exchange(&meter->look, LOOK_NONE);
  Nanoseconds spent = time_since_last_reading(meter);
  if (meter->readings_left == 0) spent = settle_untimed(meter, look, spent);
  if (task != NULL) task->cpu_time += spent;
  meter->readings_left = look != LOOK_NONE ? READINGS_PER_LOOK : meter->readings_left - 1;
  if (meter->readings_left > 0 && is_step_next(instrument->loop))
    instrument_ask_attention(instrument->loop);
}

static void on_busy(Instrument *instrument, Task *none) {
  (void)none;
  CpuMeter *meter = (CpuMeter *)instrument;
  if (meter->readings_left > 0 || meter->look != LOOK_NONE)
    instrument_ask_attention(instrument->loop);
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  watchdog_remove(&((CpuMeter *)instrument)->check);
}

static const InstrumentKind meter_kind = {
    sizeof(CpuMeter), {[EVENT_ATTENTION] = charge, [EVENT_BUSY] = on_busy, [EVENT_STOP] = on_stop}};

void cpu_time_attach(lua_State *L, Loop *loop, Watchdog *watchdog) {
  CpuMeter *meter = instrument_attach(L, loop, &meter_kind);
  meter->last_reading = thread_own_cpu_time();
  meter->readings_left = READINGS_PER_LOOK;
  meter->check.run = look_at_loop;
  instrument_ask_attention(loop);
  watchdog_add(watchdog, &meter->check);
}

Nanoseconds cpu_time_of(Task *task) {
  Instrument *meter = task == task->loop->current ? instrument_find(task->loop, &meter_kind) : NULL;
  if (meter != NULL) charge(meter, task);
  return task->cpu_time;
}

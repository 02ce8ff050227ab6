#include "runtime/diagnostics/recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/report.h"
#include "runtime/base/traceback.h"
#include "runtime/diagnostics/chart.h"
#include "runtime/diagnostics/trace.h"
#include "runtime/scheduler/instrument.h"

/* How far the file may fall behind a busy loop. */
#define FLUSH_INTERVAL (50 * MILLISECOND)

/* The span that a live task is in. */
typedef struct Track {
  Task *task; /* NULL if the track is free */
  Phase phase;
  bool is_named;
  Nanoseconds since;
  Nanoseconds deadline; /* of a wait */
} Track;

typedef struct Recorder {
  Instrument instrument;
  Trace *trace;       /* or NULL */
  Timeline *timeline; /* or NULL */
  Nanoseconds slow;
  Track *tracks; /* by the task's slot, which is small and is reused once the task has ended */
  size_t capacity;
  bool has_gaps;
} Recorder;

/* NULL if there was no memory for it. The pointer is stale once Lua has run, even a finalizer. */
static Track *track_of(const Recorder *recorder, const Task *task) {
  size_t slot = (size_t)task->slot;
  bool is_tracked = slot < recorder->capacity && recorder->tracks[slot].task == task;
  return is_tracked ? &recorder->tracks[slot] : NULL;
}

static bool make_room(Recorder *recorder, size_t slot) {
  if (slot < recorder->capacity) return true;
  size_t capacity = 2 * slot + 1;
  Track *tracks = realloc(recorder->tracks, capacity * sizeof *tracks);
  if (tracks == NULL) return false;
  memset(tracks + recorder->capacity, 0, (capacity - recorder->capacity) * sizeof *tracks);
  recorder->tracks = tracks;
  recorder->capacity = capacity;
  return true;
}

static int push_name(lua_State *L) {
  task_push(L, lua_touserdata(L, 1));
  task_push_name(L, lua_gettop(L));
  return 1;
}

/* Tells the task's name to the trace, if `to_trace`, and to the timeline if it wants it. */
static void announce(Recorder *recorder, Task *task, bool to_trace, bool has_blocked) {
  Timeline *timeline = recorder->timeline;
  bool to_timeline = timeline != NULL && timeline_wants_row(timeline, task, has_blocked);
  lua_State *L = task->loop->scratch;
  if (!(to_trace || to_timeline) || !lua_checkstack(L, 2)) return;
  lua_pushcfunction(L, push_name);
  lua_pushlightuserdata(L, task);
  size_t size = 1;
  const char *name = lua_pcall(L, 1, 1, 0) == LUA_OK ? lua_tolstring(L, -1, &size) : "?";
  if (to_trace) trace_name_task(recorder->trace, task, name, size);
  if (to_timeline) timeline_add_row(timeline, task, name, size);
  lua_pop(L, 1);
}

/* Not at its spawning, when it has no name yet. */
static void announce_once(Recorder *recorder, Task *task) {
  Track *track = track_of(recorder, task);
  if (track == NULL || track->is_named) return;
  track->is_named = true;
  announce(recorder, task, recorder->trace != NULL, false);
}

static void add_span(Recorder *recorder, Track *track, Phase phase, Nanoseconds end) {
  Span span = {.task = track->task, .phase = phase, .start = track->since, .end = end};
  track->since = end;
  if (phase == PHASE_READY && span.start == end) return;
  if (recorder->trace != NULL) trace_add_span(recorder->trace, &span);
  if (recorder->timeline != NULL) timeline_add_span(recorder->timeline, &span);
}

static bool is_blocking(const Recorder *recorder, const Track *track, Nanoseconds now) {
  return track->phase == PHASE_RUNNING && now - track->since > recorder->slow;
}

/* Ends the track's span. A task whose deadline passed while the loop was busy has been held up
 * since then, though the loop learns of it only now. */
static void enter_phase(Recorder *recorder, Track *track, Phase phase, Nanoseconds now) {
  if (track->phase == PHASE_WAITING && track->deadline < now) {
    Nanoseconds due = track->deadline > track->since ? track->deadline : track->since;
    add_span(recorder, track, PHASE_WAITING, due);
    track->phase = PHASE_READY;
  }
  if (track->phase == phase) return;
  add_span(recorder, track, is_blocking(recorder, track, now) ? PHASE_BLOCKING : track->phase, now);
  track->phase = phase;
}

static void move_task(Recorder *recorder, Task *task, Phase phase) {
  Track *track = track_of(recorder, task);
  if (track != NULL) enter_phase(recorder, track, phase, clock_now(&task->loop->clock));
}

static void on_spawned(Instrument *instrument, Task *task) {
  Recorder *recorder = (Recorder *)instrument;
  if (make_room(recorder, (size_t)task->slot)) {
    recorder->tracks[task->slot] =
        (Track){.task = task, .phase = PHASE_READY, .since = clock_now(&task->loop->clock)};
  } else if (!recorder->has_gaps) {
    recorder->has_gaps = true;
    report("not enough memory to record every task");
  }
}

/* A cancelled task that begins to wait is woken within its own step. */
static void on_woken(Instrument *instrument, Task *task) {
  if (task != task->loop->current) move_task((Recorder *)instrument, task, PHASE_READY);
}

static void before_step(Instrument *instrument, Task *task) {
  Recorder *recorder = (Recorder *)instrument;
  announce_once(recorder, task);
  move_task(recorder, task, PHASE_RUNNING);
}

/* The same as enter_phase, but a task that has blocked is first given a row of its own. */
static void end_span(Recorder *recorder, Task *task, Phase phase, Nanoseconds now) {
  if (is_blocking(recorder, track_of(recorder, task), now)) announce(recorder, task, false, true);
  enter_phase(recorder, track_of(recorder, task), phase, now);
}

static void end_track(Recorder *recorder, Task *task, Nanoseconds now) {
  static const char *const endings[] = {
      [TASK_DONE] = "done", [TASK_FAILED] = "failed", [TASK_CANCELLED] = "cancelled"};
  end_span(recorder, task, PHASE_COUNT, now);
  track_of(recorder, task)->task = NULL;
  if (recorder->trace != NULL && task_has_ended(task))
    trace_add_instant(recorder->trace, task, endings[task->state], now);
}

static void after_step(Instrument *instrument, Task *task) {
  Loop *loop = task->loop;
  Recorder *recorder = (Recorder *)instrument;
  Track *track = track_of(recorder, task);
  if (track == NULL) return;
  Nanoseconds now = clock_now(&loop->clock);
  track->deadline = timers_deadline_of(&loop->timers, &task->wait.timer);
  if (task_has_ended(task))
    end_track(recorder, task, now);
  else
    end_span(recorder, task, task->state == TASK_WAITING ? PHASE_WAITING : PHASE_READY, now);
  /* After one signal a second may come at any moment, and leaves no time to write. */
  if (recorder->trace != NULL)
    trace_flush(recorder->trace, loop->exit_status >= 0 ? 0 : FLUSH_INTERVAL);
}

static void on_end(Instrument *instrument, Task *none) {
  (void)none;
  Loop *loop = instrument->loop;
  Recorder *recorder = (Recorder *)instrument;
  Nanoseconds now = clock_now(&loop->clock);
  for (size_t slot = 0; slot < recorder->capacity; slot++) { /* only an exit leaves tasks alive */
    Task *task = recorder->tracks[slot].task;
    if (task == NULL) continue;
    announce_once(recorder, task);
    end_track(recorder, task, now);
  }
  if (recorder->trace != NULL) trace_close(recorder->trace);
  if (recorder->timeline != NULL) chart_print(recorder->timeline, loop->spawned);
  timeline_free(recorder->timeline);
  free(recorder->tracks);
}

static void on_exit_now(Instrument *instrument, Task *none) {
  on_end(instrument, none);
  instrument_detach(instrument);
}

/* False on failure, with errno set. */
static bool open_outputs(Recorder *recorder, bool timeline, const char *trace) {
  if (timeline) recorder->timeline = timeline_create();
  if (timeline && recorder->timeline == NULL) return false;
  if (trace != NULL) recorder->trace = trace_open(trace);
  return trace == NULL || recorder->trace != NULL;
}

void recorder_attach(lua_State *L, Loop *loop, bool timeline, const char *trace, Nanoseconds slow) {
  static const InstrumentKind kind = {sizeof(Recorder),
                                      {[EVENT_SPAWNED] = on_spawned,
                                       [EVENT_WOKEN] = on_woken,
                                       [EVENT_BEFORE_STEP] = before_step,
                                       [EVENT_AFTER_STEP] = after_step,
                                       [EVENT_EXIT] = on_exit_now,
                                       [EVENT_STOP] = on_end}};
  Recorder *recorder = instrument_attach(L, loop, &kind);
  recorder->slow = slow;
  if (open_outputs(recorder, timeline, trace)) return;
  int cause = errno;
  timeline_free(recorder->timeline);
  instrument_detach(&recorder->instrument);
  if (cause == ENOMEM) raise_out_of_memory(L);
  raise_misuse(L, "cannot write the trace to '%s': %s", trace, strerror(cause));
}

#include "runtime/diagnostics/stuck.h"

#include "runtime/diagnostics/dump.h"
#include "runtime/diagnostics/stuck_search.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/reports.h"

/* Of real time. A wait is old, and so worth a look, once it has lasted for two of these. */
#define PERIOD (400 * MILLISECOND)

/* After a look at the waits, and after a slice of the search, that kind of work rests for this many
 * times as long as it took. Together they take under 1% of the time. */
#define LOOK_REST 300
#define SEARCH_REST 200

/* What a look is expected to cost for each task. It decides when the first one is due. */
#define COST_OF_TASK ((Nanoseconds)50)

/* How long the tasks may clean up before an exit, until they are reported. */
#define CLEANUP_TIME (2 * SECOND)

/* A simulation searches after this many steps, and again whenever their count has doubled. */
#define FIRST_SIMULATED_SEARCH 8192

typedef struct Stuck {
  Instrument instrument;
  Check check;
  Nanoseconds next_tick; /* the watchdog's */
  atomic_bool is_tick_due, has_work;
  _Atomic uint64_t ticked_switches; /* the loop's, at the last tick */

  Nanoseconds slice, look_cost;       /* of processor time */
  Nanoseconds turn_times[2];          /* of the last two ticks, the older first */
  Nanoseconds last_look, next_search; /* real */
  Nanoseconds exit_since;             /* real; 0 before, and NEVER once reported */
  uint64_t settled_switches;          /* the loop's, when a search last covered every wait */
  uint64_t due_switches;              /* in a simulation: the loop's, at the next search */
  StuckSearch search;
} Stuck;

/* On the watchdog's thread. */
static Nanoseconds ask_for_tick(Check *check, Nanoseconds now) {
  Stuck *self = CONTAINER_OF(check, Stuck, check);
  Loop *loop = self->instrument.loop;
  check->runs_while_idle = self->has_work || loop->switches != self->ticked_switches;
  if (now < self->next_tick) return self->next_tick - now;
  if (!check->runs_while_idle) return PERIOD;
  self->next_tick = now + PERIOD;
  self->is_tick_due = true;
  instrument_ask_attention(loop);
  inbox_wake_loop(loop->inbox);
  return PERIOD;
}

/* A strict run must end, in order to fail. */
static void report_stuck_tasks(Loop *loop) {
  bool is_fatal = reports_are_fatal(loop, REPORT_STUCK);
  dump_report_stuck(loop);
  Scope *top = &loop->root->block.scope;
  for (Scope *scope = top; scope != NULL; scope = scope_walk(scope, top, true)) {
    if (scope->kind != SCOPE_TASK || !task_is_stuck(scope->task)) continue;
    scope->task->wait.own.finding = FINDING_REPORTED;
    if (is_fatal) scope_cancel(top);
    if (is_fatal) scope_cancel_through_shields(scope);
  }
}

static void advance_search(Stuck *self, Nanoseconds begun, Nanoseconds duration, bool must_decide) {
  bool has_found = stuck_search_advance(&self->search, duration, must_decide);
  self->next_search = clock_real() + SEARCH_REST * (clock_thread() - begun);
  if (has_found) report_stuck_tasks(self->instrument.loop);
}

/* The first slice is long, so that in a small program it is the only one, and exact. */
static void begin_search(Stuck *self, bool must_decide) {
  Nanoseconds begun = clock_thread();
  stuck_search_begin(&self->search, self->instrument.loop, self->turn_times[0]);
  advance_search(self, begun, self->slice, must_decide);
}

/* Makes suspects of the tasks that are stuck whatever the heap holds, unless one was given the
 * guard of a lock. The search gets one slice to find that out. */
static bool mark_suspects(WaitGraph *graph) {
  while (wait_graph_next_released(graph) != NULL) continue;
  if (graph->suspects == 0 || graph->has_failed) return false;
  for (size_t index = 0; index < wait_graph_size(graph); index++) {
    const WaitNode *node = &wait_graph_nodes(graph)[index];
    Clause *own = &node->task->wait.own;
    if (node->needed > 0 && own->finding != FINDING_REPORTED) own->finding = FINDING_SUSPECT;
  }
  return true;
}

static void look(Stuck *self, Nanoseconds now) {
  Loop *loop = self->instrument.loop;
  Nanoseconds begun = clock_thread();
  WaitGraph graph = {0};
  wait_graph_build(&graph, loop, self->turn_times[0], true);
  bool has_suspects = mark_suspects(&graph), has_old = graph.old_waits > 0;
  bool has_young = graph.young_waits > 0, has_outside = graph.has_outside_wait;
  wait_graph_clear(&graph);
  self->last_look = now;
  self->look_cost = clock_thread() - begun;
  bool is_unsettled = has_old && self->settled_switches != loop->switches;
  if (has_suspects || (is_unsettled && self->search.loop == NULL && now >= self->next_search)) {
    if (!has_young) self->settled_switches = loop->switches;
    begin_search(self, has_suspects);
  }
  self->has_work = has_young || has_outside || is_unsettled || self->search.loop != NULL;
}

static void watch_exit(Stuck *self, Nanoseconds now) {
  if (self->exit_since == 0) self->exit_since = now;
  if (self->exit_since == NEVER) return;
  self->has_work = true;
  if (now - self->exit_since < CLEANUP_TIME) return;
  dump_report_cleanup(self->instrument.loop, now - self->exit_since);
  self->exit_since = NEVER;
}

static void tick(Stuck *self) {
  Loop *loop = self->instrument.loop;
  Nanoseconds now = clock_real(), expected = COST_OF_TASK * (Nanoseconds)loop->tasks;
  Nanoseconds cost = self->look_cost > expected ? self->look_cost : expected;
  self->ticked_switches = loop->switches;
  self->has_work = !loop->options.simulate;
  if (self->has_work && now - self->last_look >= LOOK_REST * cost) look(self, now);
  if (self->search.loop != NULL && now >= self->next_search)
    advance_search(self, clock_thread(), self->slice / 5, false);
  if (loop->exit_status >= 0) watch_exit(self, now);
  self->turn_times[0] = self->turn_times[1];
  self->turn_times[1] = loop->turn_time;
}

/* A tick waits for the end of the batch, when no task is half-way through its end. */
static void on_attention(Instrument *instrument, Task *task) {
  Stuck *self = (Stuck *)instrument;
  if (!self->is_tick_due) return;
  if (task != NULL) {
    instrument_ask_attention(instrument->loop);
    return;
  }
  tick(self);
  self->is_tick_due = false;
}

/* A search can fail the run, so in a simulation real time decides neither when there is one, nor
 * how far it gets. */
static void on_simulated_turn(Instrument *instrument, Task *none) {
  (void)none;
  Stuck *self = (Stuck *)instrument;
  Loop *loop = instrument->loop;
  if (loop->switches < self->due_switches) return;
  self->due_switches = 2 * loop->switches;
  stuck_search_begin(&self->search, loop, loop->turn_time);
  if (stuck_search_advance(&self->search, NEVER / 2, false)) report_stuck_tasks(loop);
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  Stuck *self = (Stuck *)instrument;
  watchdog_remove(&self->check);
  stuck_search_end(&self->search);
}

void stuck_attach(lua_State *L, Loop *loop, Watchdog *watchdog, Nanoseconds slice) {
  static const InstrumentKind kind = {sizeof(Stuck),
                                      {[EVENT_ATTENTION] = on_attention, [EVENT_STOP] = on_stop}};
  static const InstrumentKind simulated_kind = {
      sizeof(Stuck),
      {[EVENT_ATTENTION] = on_attention, [EVENT_TURN] = on_simulated_turn, [EVENT_STOP] = on_stop}};
  heap_walk_prepare(L);
  Stuck *self = instrument_attach(L, loop, loop->options.simulate ? &simulated_kind : &kind);
  self->due_switches = FIRST_SIMULATED_SEARCH;
  self->slice = slice;
  self->turn_times[0] = self->turn_times[1] = -1;
  self->last_look = clock_real();
  self->next_tick = self->last_look + PERIOD;
  self->check.run = ask_for_tick;
  watchdog_add(watchdog, &self->check);
}

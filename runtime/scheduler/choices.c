#include "runtime/scheduler/choices.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/chooser.h"

#define USUAL_LATENCY (2 * MILLISECOND)
#define LINE_SIZE sizeof((ChoiceLog *)NULL)->story[0]
#define NAME_COLUMNS 64

static _Thread_local ChoiceLog *thread_log;

void choices_log_to(ChoiceLog *log) { thread_log = log; }

/* Tasks. */

History *chooser_history(Chooser *chooser, const Task *task) {
  size_t place = task != NULL ? address_map_get(&chooser->places, (uintptr_t)task) : 0;
  return place != 0 ? &chooser->histories[place - 1] : &chooser->outside;
}

static History *make_history(Chooser *chooser, const Task *task) {
  size_t *place = address_map_put(&chooser->places, (uintptr_t)task);
  if (place == NULL) return NULL;
  if (*place == 0 && chooser->history_count == chooser->history_capacity) {
    size_t capacity = 2 * chooser->history_capacity + 16;
    History *larger = reallocarray(chooser->histories, capacity, sizeof *larger);
    if (larger == NULL) return NULL;
    chooser->histories = larger;
    chooser->history_capacity = capacity;
  }
  if (*place == 0) *place = ++chooser->history_count;
  return &chooser->histories[*place - 1];
}

static void on_spawned(Instrument *instrument, Task *task) {
  Chooser *chooser = (Chooser *)instrument;
  if (chooser->strategy == STRATEGY_SHUFFLE && chooser->log == NULL) return;
  History *parent = chooser_history(chooser, loop_current(instrument->loop));
  uint64_t state = ~parent->identity + ++parent->children;
  History *history = make_history(chooser, task);
  if (history != NULL) *history = (History){.identity = random_next(&state)};
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  Chooser *chooser = (Chooser *)instrument;
  address_map_clear(&chooser->places);
  free(chooser->histories);
  free(chooser->candidates);
  free(chooser->given);
}

static const InstrumentKind chooser_kind = {sizeof(Chooser),
                                            {[EVENT_SPAWNED] = on_spawned, [EVENT_STOP] = on_stop}};

Chooser *chooser_of(const Loop *loop) { return instrument_find(loop, &chooser_kind); }

static Strategy strategy_of(lua_Integer seed) {
  static const Strategy strategies[] = {STRATEGY_DELAYS, STRATEGY_SHUFFLE, STRATEGY_PRIORITIES,
                                        STRATEGY_DELAYS, STRATEGY_PRIORITIES};
  return strategies[(uint64_t)seed % 5];
}

bool choices_go_beyond_shuffle(lua_Integer seed) { return strategy_of(seed) != STRATEGY_SHUFFLE; }

void choices_attach(lua_State *L, Loop *loop, const char *text) {
  Chooser *chooser = instrument_attach(L, loop, &chooser_kind);
  chooser->random = (uint64_t)loop->options.seed;
  chooser->log = thread_log;
  if (text != NULL && strcmp(text, ALL_CHOICES) != 0) {
    chooser->strategy = STRATEGY_REPLAY;
    chooser->given = departures_parse(text, &chooser->given_count);
    if (chooser->given == NULL) raise_out_of_memory(L);
  } else if (text != NULL || loop->options.simulate) {
    chooser->strategy = strategy_of(loop->options.seed);
  }
}

/* The log. */

size_t chooser_log(Chooser *chooser, ChoiceKind kind, uint64_t key, uint64_t value) {
  ChoiceLog *log = chooser->log;
  if (log == NULL || log->count == LOG_CAPACITY) return SIZE_MAX;
  log->departures[log->count] = (Departure){kind, key, value};
  return log->count++;
}

/* The emptied line of the story for that place, or NULL if it is not told. */
static char *begin_line(const Chooser *chooser, size_t place) {
  if (chooser->strategy != STRATEGY_REPLAY || place >= STORY_LINES) return NULL;
  char *line = chooser->log->story[place];
  *line = '\0';
  return line;
}

static void append_name(char *line, const Task *task) {
  const char *label = task->label == NULL ? "?" : task->label + !task->is_named;
  char name[NAME_COLUMNS + 1];
  text_fit(name, sizeof name, NAME_COLUMNS, label, strlen(label));
  if (task->is_named)
    text_append(line, LINE_SIZE, "'%s'", name);
  else
    text_append(line, LINE_SIZE, "'%s:%d'", name, task->label_line);
}

/* A task that has not started has no frame yet, but its function is on its stack. */
static void append_site(char *line, const Task *task) {
  lua_Debug frame;
  if (traceback_find_caller(task->active, 0, &frame)) {
    text_append(line, LINE_SIZE, " at %s:%d", frame.short_src, frame.currentline);
  } else if (task->state == TASK_NEW && task->is_named) {
    for (int index = 1; index <= lua_gettop(task->thread); index++) {
      if (!lua_checkstack(task->thread, 1)) return;
      if (!traceback_find_definition(task->thread, index, &frame)) continue;
      text_append(line, LINE_SIZE, " at %s:%d", frame.short_src, frame.linedefined);
      return;
    }
  }
}

void chooser_tell_order(Chooser *chooser, size_t place, const Task *other, const Task *task,
                        uint64_t held) {
  char *line = begin_line(chooser, place);
  if (line == NULL) return;
  text_append(line, LINE_SIZE, "task ");
  append_name(line, other);
  text_append(line, LINE_SIZE, " ran before ");
  append_name(line, task);
  append_site(line, task);
  if (held > 0)
    text_append(line, LINE_SIZE, ", which was held back for %" PRIu64 " turn%s", held,
                held == 1 ? "" : "s");
}

static void tell(const Chooser *chooser, size_t place, const Choice *choice, uint64_t value) {
  char *line = begin_line(chooser, place);
  if (line == NULL) return;
  choice->describe(choice, value, line, LINE_SIZE);
  const Task *task = loop_current(chooser->instrument.loop);
  lua_Debug frame;
  if (task != NULL && traceback_find_caller(task->active, 0, &frame))
    text_append(line, LINE_SIZE, ", at %s:%d", frame.short_src, frame.currentline);
}

/* The network and the clock. */

/* From 0 up to 1. */
static double draw_fraction(Chooser *chooser) {
  return (double)(random_next(&chooser->random) >> 11) * 0x1p-53;
}

static uint64_t draw_up_to(Chooser *chooser, uint64_t most) {
  return most == UINT64_MAX ? random_next(&chooser->random) : chooser_draw(chooser, most + 1);
}

/* Seeds differ in how often the network is slow, so that both a short test and a long one have
 * some runs with just one late packet. The lengths of those delays favor no time scale. */
static uint64_t draw_latency(Chooser *chooser, uint64_t most) {
  static const double slow_chances[] = {1.0 / 8, 0, 1.0 / 256, 1.0 / 32};
  uint64_t seed = (uint64_t)chooser->instrument.loop->options.seed;
  if (draw_fraction(chooser) >= slow_chances[seed % 4]) return draw_up_to(chooser, USUAL_LATENCY);
  return (uint64_t)((double)most * pow(0.01, draw_fraction(chooser)));
}

static uint64_t draw(Chooser *chooser, const Choice *choice) {
  switch (choice->kind) {
  case CHOICE_LATENCY: return draw_latency(chooser, choice->most);
  case CHOICE_LOSS: return draw_fraction(chooser) < choice->chance;
  case CHOICE_SPLIT:
  case CHOICE_LATENESS:
    return draw_fraction(chooser) < 0.25 ? draw_up_to(chooser, choice->most) : 0;
  default: return draw_up_to(chooser, choice->most);
  }
}

uint64_t choices_draw(Loop *loop, const Choice *choice) {
  Chooser *chooser = loop->options.simulate && loop->options.seeded ? chooser_of(loop) : NULL;
  if (chooser == NULL || choice->most == 0) return 0;
  History *history = chooser_history(chooser, loop_current(loop));
  uint64_t key = history_key(history, history->draws[choice->kind]++);
  uint64_t value = chooser->strategy == STRATEGY_REPLAY
                       ? departures_find(chooser->given, chooser->given_count, choice->kind, key)
                       : draw(chooser, choice);
  if (value > choice->most) value = choice->most;
  if (value != 0) tell(chooser, chooser_log(chooser, choice->kind, key, value), choice, value);
  return value;
}

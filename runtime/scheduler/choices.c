#include "runtime/scheduler/choices.h"

#include <math.h>
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/chooser.h"

#define USUAL_LATENCY (2 * MILLISECOND)

static _Thread_local ChoiceLog *thread_log;

void choices_log_to(ChoiceLog *log) { thread_log = log; }

static Strategy strategy_of(lua_Integer seed) {
  static const Strategy strategies[] = {STRATEGY_DELAYS, STRATEGY_SHUFFLE, STRATEGY_PRIORITIES,
                                        STRATEGY_DELAYS, STRATEGY_PRIORITIES};
  return strategies[(uint64_t)seed % 5];
}

bool choices_go_beyond_shuffle(lua_Integer seed) { return strategy_of(seed) != STRATEGY_SHUFFLE; }

void choices_attach(lua_State *L, Loop *loop, const char *text) {
  Chooser *chooser = chooser_attach(L, loop);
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

static void tell(const Chooser *chooser, size_t place, const Choice *choice, uint64_t value) {
  char *line = chooser_begin_line(chooser, place);
  if (line == NULL) return;
  choice->describe(choice, value, line, STORY_WIDTH);
  const Task *task = loop_current(chooser->instrument.loop);
  lua_Debug frame;
  if (task != NULL && traceback_find_caller(task->active, 0, &frame))
    text_append(line, STORY_WIDTH, ", at %s:%d", frame.short_src, frame.currentline);
}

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

#include "runtime/scheduler/choices.h"

#include <math.h>

#define USUAL_LATENCY (2 * MILLISECOND)

/* From 0 up to 1. */
static double draw_fraction(Loop *loop) { return (double)(loop_random(loop) >> 11) * 0x1p-53; }

static uint64_t draw_up_to(Loop *loop, uint64_t most) {
  return most == UINT64_MAX ? loop_random(loop) : loop_random(loop) % (most + 1);
}

/* Seeds differ in how often the network is slow, so that both a short test and a long one have
 * some runs with just one late packet. The lengths of those delays favor no time scale. */
static uint64_t draw_latency(Loop *loop, uint64_t most) {
  static const double slow_chances[] = {1.0 / 8, 0, 1.0 / 256, 1.0 / 32};
  if (draw_fraction(loop) >= slow_chances[(uint64_t)loop->options.seed % 4])
    return draw_up_to(loop, USUAL_LATENCY);
  return (uint64_t)((double)most * pow(0.01, draw_fraction(loop)));
}

static uint64_t draw(Loop *loop, const Choice *choice) {
  switch (choice->kind) {
  case CHOICE_LATENCY: return draw_latency(loop, choice->most);
  case CHOICE_LOSS: return draw_fraction(loop) < choice->chance;
  case CHOICE_SPLIT:
  case CHOICE_LATENESS: return draw_fraction(loop) < 0.25 ? draw_up_to(loop, choice->most) : 0;
  default: return draw_up_to(loop, choice->most);
  }
}

uint64_t choices_draw(Loop *loop, const Choice *choice) {
  if (!loop->options.simulate || !loop->options.seeded || choice->most == 0) return 0;
  uint64_t value = draw(loop, choice);
  return value < choice->most ? value : choice->most;
}

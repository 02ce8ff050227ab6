#include "runtime/scheduler/instrument.h"

#include <stdlib.h>

#include "runtime/base/traceback.h"

static void update_heard_events(Loop *loop) {
  loop->heard_events = 0;
  for (const Instrument *each = loop->instruments; each != NULL; each = each->next)
    for (int event = 0; event < EVENT_COUNT; event++)
      if (each->kind->on[event] != NULL) loop->heard_events |= 1U << event;
}

void *instrument_attach(lua_State *L, Loop *loop, const InstrumentKind *kind) {
  Instrument *instrument = calloc(1, kind->size);
  if (instrument == NULL) raise_out_of_memory(L);
  *instrument = (Instrument){kind, loop, loop->instruments};
  loop->instruments = instrument;
  update_heard_events(loop);
  return instrument;
}

static void detach(Loop *loop, Instrument *instrument) {
  Instrument **link = &loop->instruments;
  while (*link != instrument) link = &(*link)->next;
  *link = instrument->next;
  update_heard_events(loop);
  free(instrument);
}

void instrument_detach(Instrument *instrument) { detach(instrument->loop, instrument); }

void *instrument_find(const Loop *loop, const InstrumentKind *kind) {
  Instrument *instrument = loop->instruments;
  while (instrument != NULL && instrument->kind != kind) instrument = instrument->next;
  return instrument;
}

void instruments_call(Loop *loop, LoopEvent event, Task *task) {
  for (Instrument *each = loop->instruments, *next; each != NULL; each = next) {
    next = each->next;
    if (each->kind->on[event] != NULL) each->kind->on[event](each, task);
  }
}

void instruments_stop(Loop *loop) {
  for (Instrument *newest; (newest = loop->instruments) != NULL; detach(loop, newest))
    if (newest->kind->on[EVENT_STOP] != NULL) newest->kind->on[EVENT_STOP](newest, NULL);
}

#include "runtime/scheduler/instrument.h"

#include <stdlib.h>

#include "runtime/base/traceback.h"

static void link_handlers(Loop *loop) {
  loop->heard_events = 0;
  for (int event = 0; event < EVENT_COUNT; event++) {
    Instrument *previous = loop->instruments;
    for (Instrument *each = loop->instruments; each != NULL; each = each->next) {
      bool handles = each->kind->on[event] != NULL;
      if (handles) previous->next_for[event] = each;
      if (handles) previous = each;
      each->next_for[event] = NULL;
      loop->heard_events |= (unsigned)handles << event;
    }
  }
}

void *instrument_attach(lua_State *L, Loop *loop, const InstrumentKind *kind) {
  Instrument *instrument = calloc(1, kind->size);
  if (instrument == NULL) raise_out_of_memory(L);
  *instrument = (Instrument){.kind = kind, .loop = loop, .next = loop->instruments};
  loop->instruments = instrument;
  link_handlers(loop);
  return instrument;
}

static void detach(Loop *loop, Instrument *instrument) {
  Instrument **link = &loop->instruments;
  while (*link != instrument) link = &(*link)->next;
  *link = instrument->next;
  link_handlers(loop);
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
    next = each->next_for[event];
    if (each->kind->on[event] != NULL) each->kind->on[event](each, task);
  }
}

void instruments_stop(Loop *loop) {
  for (Instrument *newest; (newest = loop->instruments) != NULL; detach(loop, newest))
    if (newest->kind->on[EVENT_STOP] != NULL) newest->kind->on[EVENT_STOP](newest, NULL);
}

/* The one way to watch the scheduler. It announces events, and does not know who listens.
 *
 * An instrument lasts for one run. Its handlers run on the loop's thread, those of the newest
 * instrument first. They must not raise, and may use Lua only on loop_scratch. An event that no
 * instrument handles costs one test. */
#ifndef LULL_RUNTIME_SCHEDULER_INSTRUMENT_H
#define LULL_RUNTIME_SCHEDULER_INSTRUMENT_H

#include "runtime/scheduler/types.h"

typedef enum LoopEvent {
  /* These have a task. */
  EVENT_SPAWNED,     /* it is ready for the first time */
  EVENT_WOKEN,       /* it is about to leave its wait queues */
  EVENT_BEFORE_STEP, /* it is about to be resumed */
  EVENT_AFTER_STEP,  /* it is ready, waiting or ended; task_push still works */
  EVENT_ENDED,       /* follows its last step */
  /* This has the task of the step that has just ended, or NULL between batches. */
  EVENT_ATTENTION, /* see instrument_ask_attention */
  /* These have NULL. */
  EVENT_TURN,      /* a batch is next: loop->turn_time is fresh, and due timers have not expired */
  EVENT_LAST_STEP, /* of a batch of several steps, only one is left */
  EVENT_IDLE,      /* the loop's thread is about to sleep, or to return to its host */
  EVENT_BUSY,      /* it is back */
  EVENT_DEADLOCK,  /* see deadlock.h */
  EVENT_EXIT,      /* the process exits in the middle of the run */
  EVENT_STOP,      /* the run is over, and the instrument is freed next */
  EVENT_COUNT
} LoopEvent;

typedef struct Instrument Instrument;

typedef struct InstrumentKind {
  size_t size; /* of a struct that begins with an Instrument */
  void (*on[EVENT_COUNT])(Instrument *instrument, Task *task); /* NULL ignores the event */
} InstrumentKind;

struct Instrument {
  const InstrumentKind *kind;
  Loop *loop;
  Instrument *next;
  Instrument *next_for[EVENT_COUNT]; /* the next that handles each event */
};

/* Returns a new instrument, zeroed but for its Instrument. Raises if memory ran out. */
void *instrument_attach(lua_State *L, Loop *loop, const InstrumentKind *kind);

/* Frees the instrument, without EVENT_STOP. Its own handlers may call this. */
void instrument_detach(Instrument *instrument);

/* The instrument of this kind, or NULL. */
void *instrument_find(const Loop *loop, const InstrumentKind *kind);

/* Has EVENT_ATTENTION announced once, after the present step or before the next batch. It lets an
 * instrument see the rare step that matters without paying for all the others. From any thread,
 * and safe in a signal handler. */
static inline void instrument_ask_attention(Loop *loop) {
  atomic_store_explicit(&loop->attention, true, memory_order_release);
}

/* The rest is for the scheduler. */

void instruments_call(Loop *loop, LoopEvent event, Task *task);

static inline void instruments_announce(Loop *loop, LoopEvent event, Task *task) {
  if (loop->heard_events & 1U << event) instruments_call(loop, event, task);
}

static inline void instruments_attend(Loop *loop, Task *task) {
  if (atomic_load_explicit(&loop->attention, memory_order_relaxed) &&
      atomic_exchange(&loop->attention, false))
    instruments_call(loop, EVENT_ATTENTION, task);
}

void instruments_stop(Loop *loop);

#endif

/* The watchdog's side of the stall report. See stall.h. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_WATCH_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_WATCH_H

#include "runtime/diagnostics/stall_state.h"

/* The `run` of a Stall's `check`, and the `receive` of its `target`. */
Nanoseconds stall_watch(Check *check, Nanoseconds now);
void stall_set_hook(InterruptTarget *target);

static inline void stall_request_clear(HookRequest *request) {
  request->settings = request->settings_in_finalizer = 0;
  request->found_asleep = false;
}

/* Whether the time since the last sample seems to have gone to finalizers. */
static inline bool stall_request_met_finalizer(const HookRequest *request) {
  return 2 * request->settings_in_finalizer > request->settings;
}

#endif

#include "runtime/diagnostics/diagnostics.h"

#include "runtime/diagnostics/cpu_time.h"
#include "runtime/diagnostics/dump.h"
#include "runtime/diagnostics/interrupt.h"
#include "runtime/diagnostics/lag.h"
#include "runtime/diagnostics/profile.h"
#include "runtime/diagnostics/recorder.h"
#include "runtime/diagnostics/stall.h"
#include "runtime/diagnostics/stuck.h"
#include "runtime/diagnostics/uncontrolled.h"

/* They stop in the opposite order, so each may use those before it. */
void diagnostics_attach(lua_State *L, Loop *loop, const DiagnosticOptions *options) {
  Nanoseconds slow = options->slow;
  interrupt_attach_exit_wait(L, loop);
  if (options->timeline || options->trace != NULL)
    recorder_attach(L, loop, options->timeline, options->trace, slow > 0 ? slow : DEFAULT_SLOW);
  if (options->profile != NULL) profile_attach(L, loop, options->profile);
  dump_attach(L, loop);
  lag_attach(L, loop);
  uncontrolled_attach(L, loop);
  Watchdog *watchdog = watchdog_attach(L, loop);
  interrupt_attach(L, loop, watchdog);
  cpu_time_attach(L, loop, watchdog);
  stuck_attach(L, loop, watchdog, (slow > 0 && slow < DEFAULT_SLOW ? slow : DEFAULT_SLOW) / 4);
  if (slow > 0) stall_attach(L, loop, watchdog, slow);
}

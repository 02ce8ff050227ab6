#include "runtime/diagnostics/uncontrolled.h"

#include <sys/mman.h>

#include "runtime/base/report.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/wait.h"

static atomic_bool own_flag, *was_said = &own_flag;

void uncontrolled_share_with_forks(void) {
  void *shared =
      mmap(NULL, sizeof *was_said, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared != MAP_FAILED) was_said = shared;
}

/* It is no fault of the program's, so it is not a report that could fail the run. */
static void after_step(Instrument *instrument, Task *task) {
  if (task->state != TASK_WAITING) return;
  for (const Clause *clause = &task->wait.own; clause != NULL; clause = clause->next) {
    if (clause->kind->source != SOURCE_WORK && clause->kind->source != SOURCE_DEVICE) continue;
    if (!atomic_exchange(was_said, true))
      report("note: a task waits for %s. The simulation does not control threads, child processes "
             "or real files, so this seed may not give the same run again",
             clause->kind->name);
    instrument_detach(instrument);
    return;
  }
}

void uncontrolled_attach(lua_State *L, Loop *loop) {
  static const InstrumentKind kind = {sizeof(Instrument), {[EVENT_AFTER_STEP] = after_step}};
  if (loop->options.simulate && loop->options.seeded && !*was_said)
    instrument_attach(L, loop, &kind);
}

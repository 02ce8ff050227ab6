/* The strategies of a seed: which tasks of a batch it holds back, and how it ranks the others.
 *
 * Holding a task back stands for a wait that took longer than usual. It stays ready meanwhile, so
 * virtual time does not jump and nothing looks like a deadlock. */
#ifndef LULL_RUNTIME_SCHEDULER_STRATEGY_H
#define LULL_RUNTIME_SCHEDULER_STRATEGY_H

#include "runtime/scheduler/chooser.h"

/* Sets `is_held` and `rank` of the candidates, of which there is at least one. At least one is not
 * held. Not for STRATEGY_SHUFFLE. */
void strategy_decide(Chooser *chooser, Candidate *candidates, size_t count);

#endif

/* Says when a simulated run with a seed waits for something that the seed does not decide. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_UNCONTROLLED_H
#define LULL_RUNTIME_DIAGNOSTICS_UNCONTROLLED_H

#include "runtime/scheduler/loop.h"

/* Does nothing in any other run, or once the process has said it. May raise. */
void uncontrolled_attach(lua_State *L, Loop *loop);

/* Has it said once among this process and those that it goes on to fork. */
void uncontrolled_share_with_forks(void);

#endif

/* Says when a simulated run with a seed waits for something that the seed does not decide. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_UNCONTROLLED_H
#define LULL_RUNTIME_DIAGNOSTICS_UNCONTROLLED_H

#include "runtime/scheduler/loop.h"

/* Does nothing in any other run, or once the process has said it. May raise. */
void uncontrolled_attach(lua_State *L, Loop *loop);

#endif

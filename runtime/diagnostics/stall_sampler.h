/* Taking samples of a step, on the loop's thread. See stall.h. Call these without the lock. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STALL_SAMPLER_H
#define LULL_RUNTIME_DIAGNOSTICS_STALL_SAMPLER_H

#include "runtime/diagnostics/stall_state.h"

/* Adds and removes the clients of the hook. */
void stall_sampler_open(Stall *stall);
void stall_sampler_close(Stall *stall);

/* As a known call returns on `L`: takes the sample that is waiting for it, if there is one. */
void stall_sample_call(lua_State *L, Stall *stall, const BlockingCall *call);

/* Takes the sample that the hook has had no chance to, of a step that has just ended. */
void stall_sample_ended_step(Stall *stall, const Task *task);

/* Around a blocking sleep, which has been begun as a known call. */
extern const BlockingCall stall_blocking_sleep;
void stall_sample_before_sleep(lua_State *L, Stall *stall, Nanoseconds duration);
void stall_sample_after_sleep(lua_State *L, Stall *stall, Nanoseconds duration);

#endif

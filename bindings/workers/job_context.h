/* What a job takes along besides its values: the caller's clock, its search paths, and the names of
 * its globals. They go ahead of the values, which may name modules that the paths lead to. */
#ifndef LULL_BINDINGS_WORKERS_JOB_CONTEXT_H
#define LULL_BINDINGS_WORKERS_JOB_CONTEXT_H

#include "runtime/base/bytes.h"
#include "runtime/scheduler/loop.h"

/* For the caller, in two steps, since only the first may raise. It pushes values that the second
 * pops. The second returns false if memory ran out. */
void job_context_prepare(lua_State *L);
bool job_context_write(lua_State *L, Loop *loop, Bytes *message);

/* For the worker: takes on the context that were written at `bytes`, and returns their end. */
const char *job_context_adopt(lua_State *L, const char *bytes, Loop *loop, Bytes *global_names);

bool job_context_has_global(const Bytes *global_names, const char *name, size_t size);

#endif

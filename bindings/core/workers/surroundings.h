/* What a job takes along besides its values: the caller's clock, its search paths, and the names of
 * its globals. They go ahead of the values, which may name modules that the paths lead to. */
#ifndef LULL_BINDINGS_CORE_WORKERS_SURROUNDINGS_H
#define LULL_BINDINGS_CORE_WORKERS_SURROUNDINGS_H

#include "runtime/bytes.h"
#include "runtime/loop.h"

/* For the caller, in two steps, since only the first may raise. It pushes values that the second
 * pops. The second returns false if memory ran out. */
void surroundings_prepare(lua_State *L);
bool surroundings_write(lua_State *L, const Loop *loop, Bytes *message);

/* For the worker: takes on the surroundings that were written at `bytes`, and returns their end. */
const char *surroundings_adopt(lua_State *L, const char *bytes, Loop *loop, Bytes *global_names);

bool surroundings_have_global(const Bytes *global_names, const char *name, size_t size);

#endif

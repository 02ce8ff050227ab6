/* The arguments of process.spawn and process.run, as a Launch. */
#ifndef LULL_BINDINGS_IO_PROCESS_ARGUMENTS_H
#define LULL_BINDINGS_IO_PROCESS_ARGUMENTS_H

#include <lua.h>

#include "bindings/io/process/launch.h"

extern const char *const stream_names[STANDARD_STREAMS];

/* Each checks the running function's arguments, and pushes values that keep the strings alive. */
Launch launch_for_spawn(lua_State *L);
Launch launch_for_run(lua_State *L);

#endif

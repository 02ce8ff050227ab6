/* One run of what the command line asks for, in a Lua state of its own. */
#ifndef LULL_BINDINGS_CLI_PROGRAM_H
#define LULL_BINDINGS_CLI_PROGRAM_H

#include "bindings/cli/options.h"

/* Returns the exit status, having printed any error. */
int program_run(const Options *options);

#endif

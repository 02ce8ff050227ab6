/* One run of what the command line asks for, in a Lua state of its own. */
#ifndef LULL_BINDINGS_CLI_PROGRAM_H
#define LULL_BINDINGS_CLI_PROGRAM_H

#include "bindings/cli/options.h"

/* Prints any error, and exits with the run's status. */
_Noreturn void program_run(const Options *options);

#endif

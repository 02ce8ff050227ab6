/* `--explore`: the program under one seed after another. */
#ifndef LULL_BINDINGS_CLI_EXPLORE_H
#define LULL_BINDINGS_CLI_EXPLORE_H

#include "bindings/cli/options.h"

/* Returns the exit status. Each run is a fork, in which this returns too, with that run's status;
 * so the process must have no other thread. */
int explore_run(const Options *options);

#endif

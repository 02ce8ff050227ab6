#include <stdio.h>
#include <stdlib.h>

#include "bindings/cli/explore.h"
#include "bindings/cli/program.h"
#include "bindings/workers/worker_program.h"
#include "runtime/platform/startup.h"

int main(int count, char **words) {
  startup_normalize();
  workers_serve_if_asked(count, words);
  Options options;
  if (!options_parse(words, &options)) return EXIT_USAGE;
  if (options.help) {
    options_print_help();
    return EXIT_SUCCESS;
  }
  if (options.version) {
    puts("lull " LULL_VERSION "  " LUA_COPYRIGHT);
    fflush(stdout);
  }
  if (options.explore > 0) return explore_run(&options);
  program_run(&options);
}

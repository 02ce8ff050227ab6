#include <stdlib.h>
#include <string.h>

#include "bindings/workers/worker_program.h"
#include "runtime/base/report.h"

void workers_serve_if_asked(int count, char **arguments) {
  if (count != 3 || strcmp(arguments[1], WORKER_FLAG) != 0) return;
  if (strcmp(arguments[2], LULL_VERSION) == 0) worker_program_serve();
  report("the command is version %s, and cannot be a worker for %s", LULL_VERSION, arguments[2]);
  exit(EXIT_FAILURE);
}

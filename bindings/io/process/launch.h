/* Starting a program with posix_spawn, whose cost does not grow with this process's memory. */
#ifndef LULL_BINDINGS_IO_PROCESS_LAUNCH_H
#define LULL_BINDINGS_IO_PROCESS_LAUNCH_H

#include <sys/types.h>

enum { STANDARD_STREAMS = 3 };

typedef enum Route { ROUTE_INHERIT, ROUTE_PIPE, ROUTE_NULL, ROUTE_STDOUT } Route;

typedef struct Launch {
  char *const *arguments, *const *environment;
  const char *directory; /* or NULL */
  Route routes[STANDARD_STREAMS];

  /* Results. */
  pid_t pid;
  int pipes[STANDARD_STREAMS]; /* our end of each ROUTE_PIPE, else -1 */
  const char *culprit;         /* of a failure: the program or the directory */
} Launch;

/* The child leads a new session, and so a process group; a mere group would be stopped for reading
 * the terminal. It has default signal actions, an empty mask and no descriptor but the standard
 * three. Returns 0, or a negated errno value with nothing left open. */
int launch_program(Launch *launch);

#endif

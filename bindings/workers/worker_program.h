/* The program that a process worker runs: how it is started, and what it does. */
#ifndef LULL_BINDINGS_WORKERS_WORKER_PROGRAM_H
#define LULL_BINDINGS_WORKERS_WORKER_PROGRAM_H

#include <lua.h>
#include <signal.h>
#include <sys/types.h>

/* How the `lull` command is asked to be a worker. The version follows as the next argument. */
#define WORKER_FLAG "--lull-worker"

/* Pushes the absolute path of the shared library that holds lull, or "" if the program does. */
void worker_program_push_library(lua_State *L);

/* Starts a worker on the other end of `socket`, in a process group of its own. `library` is from
 * worker_program_push_library. Returns 0 or an errno value. From any thread. */
int worker_program_start(const char *library, int socket, pid_t *pid);

/* Runs the jobs that come over the socket, until there are no more, and exits. */
_Noreturn void worker_program_serve(void);

/* Serves as a process worker, and exits, if that is what the command was started as. It is defined
 * in the command alone. */
void workers_serve_if_asked(int count, char **arguments);

/* worker_program_serve, for `package.loadlib` in a stock interpreter. */
__attribute__((visibility("default"))) int lull_serve_jobs(lua_State *L);

#endif

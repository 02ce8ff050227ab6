#include "bindings/workers/worker_program.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bindings/workers/channel.h"
#include "bindings/workers/executor.h"
#include "runtime/base/report.h"
#include "runtime/platform/process.h"
#include "runtime/platform/thread.h"

/* Jobs and replies have a descriptor to themselves, so a job may print what it likes. */
#define CHANNEL 3

/* Only the command defines this function: elsewhere its address is NULL. */
#pragma weak workers_serve_if_asked

static const char *const interpreters[] = {"lua5.4", "lua54", "lua-5.4", "lua", NULL};

void worker_program_push_library(lua_State *L) {
  Dl_info symbol;
  struct link_map *object = NULL;
  char path[PATH_MAX];
  bool is_shared = workers_serve_if_asked == NULL &&
                   dladdr1(interpreters, &symbol, (void **)&object, RTLD_DL_LINKMAP) != 0 &&
                   realpath(object->l_name, path) != NULL; /* the program's own name is "" */
  lua_pushstring(L, is_shared ? path : "");
}

typedef struct Launch {
  posix_spawn_file_actions_t files;
  posix_spawnattr_t attributes;
  const char *library;
  pid_t *pid;
} Launch;

static int launch_command(const Launch *launch, const char *program) {
  char *arguments[] = {"lull", WORKER_FLAG, LULL_VERSION, NULL};
  return posix_spawnp(launch->pid, program, &launch->files, &launch->attributes, arguments,
                      environ);
}

/* With no script, the interpreter leaves its own name in `arg[0]`, which saves quoting the path. */
static int launch_interpreter(const Launch *launch, const char *program) {
  char *arguments[] = {(char *)launch->library, "-E", "-e",
                       "assert(package.loadlib(arg[0], 'lull_serve_jobs'))()", NULL};
  return posix_spawnp(launch->pid, program, &launch->files, &launch->attributes, arguments,
                      environ);
}

static bool is_interpreter(const char *program) {
  for (const char *const *name = interpreters; *name != NULL; name++)
    if (strcmp(basename(program), *name) == 0) return true;
  return false;
}

/* Tries the command where a build folder or an install prefix has it, seen from `file`. */
static int launch_nearby_command(const Launch *launch, const char *file) {
  static const char *const places[] = {"", "../bin/", "../../bin/", "../../../bin/", NULL};
  int folder_size = (int)(basename(file) - file);
  int error = ENOENT;
  for (const char *const *place = places; *place != NULL && error == ENOENT; place++) {
    char path[PATH_MAX];
    int size = snprintf(path, sizeof path, "%.*s%slull", folder_size, file, *place);
    struct stat status;
    if (size > 0 && size < PATH_MAX && stat(path, &status) == 0 && S_ISREG(status.st_mode))
      error = launch_command(launch, path);
  }
  return error;
}

/* A C host is never started again, as there is no telling what it would do. */
static int launch_any(const Launch *launch) {
  if (workers_serve_if_asked != NULL) return launch_command(launch, process_own_program);
  bool is_shared = launch->library[0] != '\0';
  char program[PATH_MAX];
  int error = -uv_exepath(program, &(size_t){sizeof program});
  if (error != 0) return error;
  if (is_shared && is_interpreter(program)) return launch_interpreter(launch, process_own_program);
  error = is_shared ? launch_nearby_command(launch, launch->library) : ENOENT;
  for (const char *const *name = interpreters; is_shared && *name != NULL; name++)
    if (error == ENOENT) error = launch_interpreter(launch, *name);
  return error == ENOENT ? launch_command(launch, "lull") : error;
}

/* Outside the terminal's process group, a worker does not get its Ctrl-C and cannot read from it.
 */
static int configure(Launch *launch, int socket) {
  sigset_t none;
  sigset_t pipe;
  sigemptyset(&none);
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  int error = posix_spawn_file_actions_adddup2(&launch->files, socket, CHANNEL);
  if (error == 0)
    error =
        posix_spawn_file_actions_addopen(&launch->files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (error == 0) error = posix_spawnattr_setsigmask(&launch->attributes, &none);
  if (error == 0) error = posix_spawnattr_setsigdefault(&launch->attributes, &pipe);
  if (error != 0) return error;
  return posix_spawnattr_setflags(
      &launch->attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

int worker_program_start(const char *library, int socket, pid_t *pid) {
  Launch launch = {.library = library};
  launch.pid = pid;
  int error = posix_spawn_file_actions_init(&launch.files);
  if (error != 0) return error;
  error = posix_spawnattr_init(&launch.attributes);
  if (error == 0) {
    error = configure(&launch, socket);
    if (error == 0) error = launch_any(&launch);
    posix_spawnattr_destroy(&launch.attributes);
  }
  posix_spawn_file_actions_destroy(&launch.files);
  return error;
}

/* However the parent ends, its end of the socket closes. The worker then takes with it whatever
 * its jobs have started. */
static void *follow_parent(void *unused) {
  struct pollfd channel = {.fd = CHANNEL};
  while (poll(&channel, 1, -1) < 0) continue;
  kill(-getpid(), SIGKILL);
  return unused;
}

static void require_success(int error, const char *action) {
  if (error == 0) return;
  report("a worker process cannot %s: %s", action, strerror(error));
  _exit(EXIT_FAILURE);
}

/* Files that Lua opens are inherited: a worker that kept a pipe would hold back its end of input.
 */
static void detach_from_parent(void) {
  require_success(fcntl(CHANNEL, F_SETFD, FD_CLOEXEC) == 0 ? 0 : errno, "reach its parent");
  closefrom(CHANNEL + 1);
  (void)signal(SIGINT, SIG_DFL);  /* the interpreter has a handler for its own state */
  (void)signal(SIGTTOU, SIG_IGN); /* so that it may print to a terminal set to `tostop` */
  pthread_t follower;
  require_success(thread_start(&follower, follow_parent, NULL), "start a thread");
  pthread_detach(follower);
}

void worker_program_serve(void) {
  detach_from_parent();
  Executor executor = {0};
  require_success(executor_open(&executor, 0) ? 0 : ENOMEM, "open Lua");
  Bytes message = {0};
  int error = 0;
  while (error == 0 && (error = channel_receive(&message, CHANNEL)) == 0) {
    executor_run(&executor, &message);
    (void)fflush(NULL); /* a failure stays with the job's own file, as it would at exit */
    error = channel_send(&message, CHANNEL);
    bytes_reuse(&message);
    executor_tidy(&executor);
  }
  if (error == ENOMEM) require_success(error, "take its job");
  bytes_clear(&message);
  executor_close(&executor);
  (void)fflush(NULL);
  _exit(EXIT_SUCCESS);
}

int lull_serve_jobs(lua_State *L) {
  (void)L;
  worker_program_serve();
}

#include "bindings/io/process/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In this file errors are errno values, as posix_spawn's are. */

/* What the child uses, and this process closes once it has started. */
typedef struct Setting {
  int directory; /* or AT_FDCWD */
  int pipes[STANDARD_STREAMS];
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
} Setting;

static void close_all(int descriptors[STANDARD_STREAMS]) {
  for (int i = 0; i < STANDARD_STREAMS; i++) {
    if (descriptors[i] >= 0) close(descriptors[i]);
    descriptors[i] = -1;
  }
}

/* If a standard descriptor of ours is closed, a pipe may get its number, which routing overwrites.
 */
static int lift(int *descriptor) {
  if (*descriptor >= STANDARD_STREAMS) return 0;
  int low = *descriptor;
  *descriptor = fcntl(low, F_DUPFD_CLOEXEC, STANDARD_STREAMS);
  int error = *descriptor < 0 ? errno : 0;
  close(low);
  return error;
}

static int route_to_pipe(Launch *launch, Setting *setting, int stream) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0) return errno;
  int theirs = stream != STDIN_FILENO;
  setting->pipes[stream] = ends[theirs];
  launch->pipes[stream] = ends[!theirs];
  int error = lift(&setting->pipes[stream]);
  if (error == 0) error = lift(&launch->pipes[stream]);
  if (error != 0) return error;
  return posix_spawn_file_actions_adddup2(&setting->actions, setting->pipes[stream], stream);
}

static int route(Launch *launch, Setting *setting, int stream) {
  posix_spawn_file_actions_t *actions = &setting->actions;
  switch (launch->routes[stream]) {
  case ROUTE_PIPE: return route_to_pipe(launch, setting, stream);
  case ROUTE_NULL:
    return posix_spawn_file_actions_addopen(actions, stream, _PATH_DEVNULL, O_RDWR, 0);
  case ROUTE_STDOUT: return posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, stream);
  default: return 0;
  }
}

/* Opened here, so that a folder that is missing is not taken for a program that is. */
static int enter_directory(Launch *launch, Setting *setting) {
  if (launch->directory == NULL) return 0;
  int directory = open(launch->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (directory >= 0) setting->directory = directory;
  if (directory >= 0 && faccessat(directory, ".", X_OK, AT_EACCESS) == 0)
    return posix_spawn_file_actions_addfchdir_np(&setting->actions, directory);
  launch->culprit = launch->directory;
  return errno;
}

static int set_attributes(posix_spawnattr_t *attributes) {
  sigset_t all, none;
  sigfillset(&all);
  sigemptyset(&none);
  int error = posix_spawnattr_setsigdefault(attributes, &all);
  if (error == 0) error = posix_spawnattr_setsigmask(attributes, &none);
  if (error != 0) return error;
  return posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
                                                  POSIX_SPAWN_SETSIGMASK);
}

static const char *search_path(char *const *environment) {
  for (; *environment != NULL; environment++)
    if (strncmp(*environment, "PATH=", 5) == 0) return *environment + 5;
  return _PATH_DEFPATH;
}

/* posix_spawnp would search our PATH, not the child's. */
static int find_program(const Launch *launch, int directory, char found[PATH_MAX]) {
  int error = ENOENT;
  for (const char *next = search_path(launch->environment);; next++) {
    int length = (int)strcspn(next, ":");
    int size = snprintf(found, PATH_MAX, "%.*s%s%s", length, next, length > 0 ? "/" : "",
                        launch->arguments[0]);
    struct stat status;
    if (size < PATH_MAX && fstatat(directory, found, &status, 0) == 0 && S_ISREG(status.st_mode)) {
      if (faccessat(directory, found, X_OK, AT_EACCESS) == 0) return 0;
      error = EACCES;
    }
    next += length;
    if (*next == '\0') return error;
  }
}

static int spawn(Launch *launch, Setting *setting) {
  int error = enter_directory(launch, setting);
  char found[PATH_MAX];
  const char *program = launch->arguments[0];
  if (error == 0 && strchr(program, '/') == NULL) {
    error = find_program(launch, setting->directory, found);
    program = found;
  }
  for (int stream = 0; error == 0 && stream < STANDARD_STREAMS; stream++)
    error = route(launch, setting, stream);
  if (error == 0)
    error = posix_spawn_file_actions_addclosefrom_np(&setting->actions, STANDARD_STREAMS);
  if (error == 0) error = set_attributes(&setting->attributes);
  if (error != 0) return error;
  return posix_spawn(&launch->pid, program, &setting->actions, &setting->attributes,
                     launch->arguments, launch->environment);
}

int launch_program(Launch *launch) {
  Setting setting = {.directory = AT_FDCWD};
  for (int i = 0; i < STANDARD_STREAMS; i++) launch->pipes[i] = setting.pipes[i] = -1;
  int error = posix_spawn_file_actions_init(&setting.actions);
  if (error != 0) return -error;
  error = posix_spawnattr_init(&setting.attributes);
  if (error == 0) {
    error = spawn(launch, &setting);
    posix_spawnattr_destroy(&setting.attributes);
  }
  posix_spawn_file_actions_destroy(&setting.actions);
  if (setting.directory >= 0) close(setting.directory);
  close_all(setting.pipes);
  if (error != 0) close_all(launch->pipes);
  return -error;
}

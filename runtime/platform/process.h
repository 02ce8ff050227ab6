/* What is particular to Linux about processes. */
#ifndef LULL_RUNTIME_PLATFORM_PROCESS_H
#define LULL_RUNTIME_PLATFORM_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* A path to the file that this process runs, even if that has been replaced since. */
extern const char process_own_program[];

/* Waits for any of many children to end, without SIGCHLD and without reaping them. */
typedef struct ExitWatch {
  int poller, wakeup;
} ExitWatch;

/* Returns 0 or an errno value. */
int exit_watch_open(ExitWatch *watch);
void exit_watch_close(ExitWatch *watch);

/* Returns a descriptor for exit_watch_remove; or -1 if the system has none to give, and the caller
 * must poll for that child. */
int exit_watch_add(ExitWatch *watch, pid_t pid, void *owner);
void exit_watch_remove(ExitWatch *watch, int descriptor);

/* Returns the owner of a child that has ended; or NULL after `milliseconds`, where -1 is never, or
 * after exit_watch_wake. Other threads may add and wake meanwhile. */
void *exit_watch_wait(ExitWatch *watch, int milliseconds);
void exit_watch_wake(ExitWatch *watch);

/* Whether the process exists and is no zombie. In doubt, true. */
bool process_is_running(pid_t pid);

/* Calls `visit` for every process of the system, zombies too. False if they cannot be listed. */
bool process_visit_all(void (*visit)(pid_t pid, void *context), void *context);

/* Whether the process cannot go on until the pipe with this inode is read: it is asleep in a write
 * to it, or waits only for descendants that are. In doubt, false. */
bool process_is_blocked_on_pipe(pid_t pid, ino_t pipe);

#endif

/* Guards a program against the state that its launcher has left it in. */
#ifndef LULL_RUNTIME_PLATFORM_STARTUP_H
#define LULL_RUNTIME_PLATFORM_STARTUP_H

/* For the first line of `main`; a library must not call it. Unblocks every signal, stops ignoring
 * SIGCHLD, and makes `stdout` and `stderr` wait for room even if they are non-blocking. */
void startup_normalize(void);

#endif

/* Ending the process by a signal, after the cleanup that the signal has caused.
 *
 * An exit status of 128 + n looks like death by signal n to a script, but a parent can tell them
 * apart. A shell goes on with its loop unless the program has really died of Ctrl-C. */
#ifndef LULL_RUNTIME_PLATFORM_ENDING_H
#define LULL_RUNTIME_PLATFORM_ENDING_H

#include <signal.h>

/* Notes a signal that is going to end the process. If it is SIGHUP, SIGPIPE, or a SIGINT that was
 * typed at a terminal, then an exit with its status becomes death by it. Safe in a handler. */
void ending_note_signal(const siginfo_t *signal);

/* Once nobody listens for the signal any more: makes that hold for `exit` too, after the program's
 * own exit handlers. A SIGHUP or SIGPIPE that was noted is ignored from now on, since it tends to
 * come again before the cleanup is over. */
void ending_prepare(void);

/* In place of `_exit`. Safe in a handler. */
_Noreturn void ending_exit(int status);

#endif

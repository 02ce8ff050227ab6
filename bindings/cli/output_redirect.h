/* Keeps output from wrecking a line that is being shown on the terminal: a prompt, or progress.
 * While output is diverted it goes into a pipe, and whoever shows the line erases it, passes the
 * output on, and draws the line again. */
#ifndef LULL_BINDINGS_CLI_OUTPUT_REDIRECT_H
#define LULL_BINDINGS_CLI_OUTPUT_REDIRECT_H

#include <stdbool.h>

typedef struct OutputRedirect {
  int terminal;
  int source, sink; /* the ends of the pipe; `source` never blocks */
  bool diverts[3];  /* by descriptor: which of stdout and stderr are that terminal */
  bool mid_line;    /* the last byte passed on did not end a line */
} OutputRedirect;

/* Opens a redirect to the terminal on descriptor `terminal`. False, with errno set, if it cannot.
 */
bool redirect_open(OutputRedirect *redirect, int terminal);
void redirect_close(OutputRedirect *redirect);

/* Points this process's stdout and stderr at the pipe, and back at the terminal. */
void redirect_divert(const OutputRedirect *redirect);
void redirect_restore(const OutputRedirect *redirect);

bool redirect_has_output(const OutputRedirect *redirect);

/* Passes on what is in the pipe, and waits a moment for the rest of an unfinished line. Returns
 * even if more output keeps coming. */
void redirect_pass_on(OutputRedirect *redirect);

/* Writes to the terminal directly. */
void redirect_write(const OutputRedirect *redirect, const char *text);

#endif

/* Keeps output from wrecking a line that is being shown on the terminal: a prompt, or progress.
 * While output is diverted it goes into a pipe, and whoever shows the line erases it, passes the
 * output on, and draws the line again. */
#ifndef LULL_BINDINGS_CLI_RELAY_H
#define LULL_BINDINGS_CLI_RELAY_H

#include <stdbool.h>

typedef struct Relay {
  int terminal;
  int source, sink; /* the ends of the pipe; `source` never blocks */
  bool diverts[3];  /* by descriptor: which of stdout and stderr are that terminal */
  bool mid_line;    /* the last byte passed on did not end a line */
} Relay;

/* Opens a relay to the terminal on descriptor `terminal`. False, with errno set, if it cannot. */
bool relay_open(Relay *relay, int terminal);
void relay_close(Relay *relay);

/* Points this process's stdout and stderr at the pipe, and back at the terminal. */
void relay_divert(const Relay *relay);
void relay_restore(const Relay *relay);

bool relay_has_output(const Relay *relay);

/* Passes on what is in the pipe, and waits a moment for the rest of an unfinished line. Returns
 * even if more output keeps coming. */
void relay_pass_on(Relay *relay);

/* Writes to the terminal directly. */
void relay_write(const Relay *relay, const char *text);

#endif

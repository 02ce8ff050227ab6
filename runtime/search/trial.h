/* A trial is one silent run of a program under given choices. It happens in a fork, so that it
 * changes nothing in this process, and may hang, crash or exit. */
#ifndef LULL_RUNTIME_SEARCH_TRIAL_H
#define LULL_RUNTIME_SEARCH_TRIAL_H

#include "runtime/scheduler/choices.h"

typedef struct Subject {
  /* Runs in the fork. It ends the process, or returns its exit status. */
  int (*run)(struct Subject *subject, const char *choices);
  /* Asked while a trial runs, to end it early. May be NULL. */
  bool (*is_interrupted)(struct Subject *subject);
} Subject;

/* What a trial leaves behind, in memory that it shares with its parent. */
typedef struct Trial {
  int status;        /* as from waitpid */
  char failure[320]; /* the first line of its error, if it had one */
  ChoiceLog log;
} Trial;

/* NULL if memory ran out. */
Trial *trial_new(void);
void trial_free(Trial *trial);

/* Returns whether it ran to its end within that much real time. */
bool trial_run(Trial *trial, Subject *subject, const char *choices, Nanoseconds patience);

/* Says how this process has failed, if it is a trial. */
bool trial_is_this_process(void);
void trial_note_failure(const char *message);

#endif

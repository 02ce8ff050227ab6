/* Shrinking: the search for the fewest departures under which a program fails as its seed did. */
#ifndef LULL_RUNTIME_SEARCH_SHRINK_H
#define LULL_RUNTIME_SEARCH_SHRINK_H

#include "runtime/search/trial.h"

typedef struct Shrunk {
  char story[8192];  /* some lines, without a new line at the end; or empty */
  char choices[768]; /* a list under which a trial has failed; or empty, if none is short enough */
} Shrunk;

/* Shrinks the failure that the subject has under ALL_CHOICES, in about ten seconds at most. There
 * is no story if that run has no departures. */
void shrink(Subject *subject, Shrunk *result);

#endif

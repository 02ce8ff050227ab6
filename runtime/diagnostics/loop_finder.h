/* A sample lands on any line of a Lua loop, or of what the loop calls. This follows the code for a
 * moment from there, to find the first line of the outermost loop that goes round. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_LOOP_FINDER_H
#define LULL_RUNTIME_DIAGNOSTICS_LOOP_FINDER_H

#include <lua.h>
#include <stdbool.h>

#define LOOP_FINDER_MASK (LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE)

typedef struct LoopFinder {
  int events_left;
  int depth;      /* of calls, above the outermost frame that has run */
  int first_line; /* the lowest that has run in that frame, or 0 */
  bool has_found; /* that line to be a loop's */
} LoopFinder;

/* About a millisecond's worth. */
#define LOOP_FINDER_START ((LoopFinder){.events_left = 10000})

/* Takes an event of LOOP_FINDER_MASK. True if the present line is the best answer so far. */
static inline bool loop_finder_take(LoopFinder *finder, const lua_Debug *event) {
  finder->events_left--;
  if (event->event == LUA_HOOKCALL) {
    finder->depth++;
  } else if (finder->depth > 0) {
    finder->depth -= event->event == LUA_HOOKRET;
  } else if (event->event != LUA_HOOKLINE) {
    finder->first_line = 0;
  } else if (finder->first_line == 0 || event->currentline < finder->first_line) {
    finder->first_line = event->currentline;
    finder->has_found = false;
  } else if (event->currentline == finder->first_line && !finder->has_found) {
    return finder->has_found = true;
  }
  return false;
}

#endif

/* The search for tasks that wait on an object which no task that can go on is able to reach.
 *
 * It walks the heap from the registry, as a collector would, but enters the stack of a waiting task
 * only once that task is known to be able to go on. What it has found is left in the `finding` of
 * each task's own clause. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_STUCK_SEARCH_H
#define LULL_RUNTIME_DIAGNOSTICS_STUCK_SEARCH_H

#include "runtime/diagnostics/heap_walk.h"
#include "runtime/diagnostics/wait_graph.h"

/* Zeroed, none is under way. */
typedef struct StuckSearch {
  Loop *loop; /* NULL unless one is under way */
  WaitGraph graph;
  HeapWalk walk;
  const void *task_tag; /* the `type` of every Task */
  uint64_t switches;    /* of the loop, as it began */
  Nanoseconds end;      /* of the present slice, by clock_thread */
  bool has_roots, is_complete;
} StuckSearch;

/* Begins a search between steps, in place of any other. `old` is as for wait_graph_build. */
void stuck_search_begin(StuckSearch *search, Loop *loop, Nanoseconds old);

/* Goes on for about `duration` of processor time. If that ends the search, each task that it could
 * not clear is FINDING_STUCK; or, if the program has run meanwhile, FINDING_SUSPECT until the next
 * search agrees. With `must_decide`, a task that is a suspect already is judged now, even if the
 * search goes on. Returns whether any task is now FINDING_STUCK. */
bool stuck_search_advance(StuckSearch *search, Nanoseconds duration, bool must_decide);

/* Harmless if none is under way. */
void stuck_search_end(StuckSearch *search);

#endif

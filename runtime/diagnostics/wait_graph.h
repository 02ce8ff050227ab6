/* Which waiting tasks can go on, and what each needs for that.
 *
 * A task can go on if it is ready, has a deadline, or waits for the outside world. Each of the
 * other tasks is a node, and is taken to be stuck until what it needs is shown to be there: another
 * task that can go on, or an object that such a task can reach. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_WAIT_GRAPH_H
#define LULL_RUNTIME_DIAGNOSTICS_WAIT_GRAPH_H

#include "runtime/base/address_map.h"
#include "runtime/base/bytes.h"
#include "runtime/scheduler/wait.h"

typedef struct WaitNode {
  Task *task; /* may have been freed, if the program has run since the graph was built */
  int slot;
  uint32_t number;
  Nanoseconds since;
  size_t needed;   /* how many more of its needs must be met; at 0 it can go on */
  bool is_suspect; /* its wait is old, and has not been reported */
} WaitNode;

/* Zeroed, it is empty. */
typedef struct WaitGraph {
  Bytes nodes, edges;
  AddressMap node_by_task, edge_by_need; /* each to an index plus 1 */
  Bytes released;                        /* the nodes for wait_graph_next_released */
  size_t suspects;                       /* those that are not known to be able to go on */
  size_t old_waits, young_waits;         /* that have not been reported */
  bool has_outside_wait;                 /* which could become stuck while the loop is idle */
  bool has_failed;                       /* memory ran out */
} WaitGraph;

/* Builds the graph of a running loop, between steps. Waits that began by `old` on the loop's clock
 * are old. If `assumes_reach`, objects count as reached, so that only those tasks are left stuck
 * which wait for one another, or for a task that has ended. */
void wait_graph_build(WaitGraph *graph, Loop *loop, Nanoseconds old, bool assumes_reach);
void wait_graph_clear(WaitGraph *graph);

static inline WaitNode *wait_graph_nodes(const WaitGraph *graph) {
  return (WaitNode *)(void *)graph->nodes.data;
}

static inline size_t wait_graph_size(const WaitGraph *graph) {
  return graph->nodes.size / sizeof(WaitNode);
}

/* The node of a task, or NULL. */
WaitNode *wait_graph_find(const WaitGraph *graph, const Task *task);

/* Says that a task which can go on can reach the object; and that a node can go on. */
void wait_graph_reach(WaitGraph *graph, const void *object);
void wait_graph_release(WaitGraph *graph, WaitNode *node);

/* Gives each node once that has been found to be able to go on, and tells those that need it. NULL
 * if there is no more. */
WaitNode *wait_graph_next_released(WaitGraph *graph);

WaitFacts wait_facts_of(const Clause *clause);

/* The group that a waiting task waits to leave, or NULL. */
Group *wait_group_of(const Task *task);

#endif

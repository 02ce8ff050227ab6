#include "runtime/diagnostics/wait_graph.h"

#include "runtime/scheduler/group.h"

/* A task with more scopes around it than this is taken to have a deadline among them. */
#define MOST_SCOPES 1000

/* One need of a node. The edges of one need form a list. */
typedef struct Edge {
  size_t node, next; /* `next` is an index plus 1 */
  bool is_enough;    /* it stands for all of the node's needs */
} Edge;

typedef struct Builder {
  WaitGraph *graph;
  bool assumes_reach;
  size_t node; /* the index of the one that is being built */
} Builder;

WaitFacts wait_facts_of(const Clause *clause) {
  WaitFacts facts = {0};
  if (clause->kind->describe != NULL) clause->kind->describe(clause, &facts);
  return facts;
}

Group *wait_group_of(const Task *task) {
  Group *group = scope_is_group(task->scope) ? group_of_scope(task->scope) : NULL;
  return task->wait.own.subject == group ? group : NULL;
}

/* Meeting needs. */

void wait_graph_release(WaitGraph *graph, WaitNode *node) {
  size_t index = (size_t)(node - wait_graph_nodes(graph));
  node->needed = 0;
  graph->suspects -= node->is_suspect;
  if (!bytes_append(&graph->released, &index, sizeof index)) graph->has_failed = true;
}

static void meet_need(WaitGraph *graph, size_t index) {
  WaitNode *node = &wait_graph_nodes(graph)[index];
  if (node->needed > 0 && --node->needed == 0) wait_graph_release(graph, node);
}

void wait_graph_reach(WaitGraph *graph, const void *object) {
  for (size_t next = address_map_get(&graph->edge_by_need, (uintptr_t)object); next != 0;) {
    const Edge *edge = &((const Edge *)(void *)graph->edges.data)[next - 1];
    WaitNode *node = &wait_graph_nodes(graph)[edge->node];
    if (edge->is_enough && node->needed > 1) node->needed = 1;
    meet_need(graph, edge->node);
    next = edge->next;
  }
}

WaitNode *wait_graph_next_released(WaitGraph *graph) {
  size_t index = 0;
  if (graph->released.size == 0) return NULL;
  graph->released.size -= sizeof index;
  memcpy(&index, graph->released.data + graph->released.size, sizeof index);
  WaitNode *node = &wait_graph_nodes(graph)[index];
  wait_graph_reach(graph, node->task);
  return node;
}

WaitNode *wait_graph_find(const WaitGraph *graph, const Task *task) {
  size_t place = address_map_get(&graph->node_by_task, (uintptr_t)task);
  WaitNode *node = place != 0 ? &wait_graph_nodes(graph)[place - 1] : NULL;
  return node != NULL && node->number == task->number ? node : NULL;
}

/* Building. */

static bool is_under_deadline(const Scope *scope) {
  for (int count = 0; scope != NULL && scope->kind != SCOPE_SHIELD; scope = scope->parent) {
    if (++count > MOST_SCOPES) return true;
    if (scope->kind == SCOPE_TIMEOUT && timer_is_running(&CONTAINER_OF(scope, Block, scope)->timer))
      return true;
  }
  return false;
}

static bool is_node(const Builder *builder, const Task *task) {
  const Clause *own = &task->wait.own;
  if (task->state != TASK_WAITING || timer_is_running(&task->wait.timer)) return false;
  if (own->kind->source != SOURCE_TASK && own->kind->describe == NULL) return false;
  if (builder->assumes_reach && own->finding == FINDING_CLEARED) return false;
  return !is_under_deadline(task->scope);
}

static void add_edge(WaitGraph *graph, const void *need, size_t node, bool is_enough) {
  size_t *first = address_map_put(&graph->edge_by_need, (uintptr_t)need);
  if (first != NULL && bytes_append(&graph->edges, &(Edge){node, *first, is_enough}, sizeof(Edge)))
    *first = graph->edges.size / sizeof(Edge);
  else
    graph->has_failed = true;
}

static void need_task(Builder *builder, const Task *task) {
  if (is_node(builder, task))
    add_edge(builder->graph, task, builder->node, false);
  else
    meet_need(builder->graph, builder->node);
}

static void set_needed(Builder *builder, size_t count) {
  wait_graph_nodes(builder->graph)[builder->node].needed = count + 1;
  meet_need(builder->graph, builder->node);
}

/* Daemons count only once they have been cancelled, which is when no other child is left. */
static void need_children(Builder *builder, Group *group) {
  size_t count = group->workers;
  for (Link *link = group->children.next; group->workers == 0 && link != &group->children;
       link = link->next)
    count++;
  set_needed(builder, count);
  for (Link *link = group->children.next; link != &group->children; link = link->next) {
    const Task *child = CONTAINER_OF(link, Task, sibling);
    if (!child->daemon || group->workers == 0) need_task(builder, child);
  }
}

/* If a race can be won, its other jobs are going to be cancelled, with all the tasks below them. */
static void spare_loser(WaitGraph *graph, const Task *owner, Task *job) {
  Scope *top = &job->own_scope;
  for (Scope *scope = top; scope != NULL;) {
    const WaitNode *node = scope->kind == SCOPE_TASK ? wait_graph_find(graph, scope->task) : NULL;
    if (node != NULL) add_edge(graph, owner, (size_t)(node - wait_graph_nodes(graph)), true);
    scope = scope_walk(scope, top, scope->kind != SCOPE_SHIELD);
  }
}

static void need_jobs(Builder *builder, const Clause *clause, const WaitFacts *facts) {
  set_needed(builder, facts->needed);
  Task *job = NULL;
  for (size_t nth = 0; (job = facts->nth_task(clause, nth)) != NULL; nth++) {
    need_task(builder, job);
    if (facts->cancels_rest && !task_has_ended(job)) spare_loser(builder->graph, clause->task, job);
  }
}

/* Any one clause can end the wait. Of a clause that says nothing about itself, that is assumed. */
static void add_clause(Builder *builder, const Clause *clause) {
  WaitFacts facts = wait_facts_of(clause);
  const Task *holder = clause->kind->holder != NULL ? clause->kind->holder(clause) : NULL;
  bool is_outside = clause->kind->source != SOURCE_TASK;
  builder->graph->has_outside_wait |= is_outside && clause->kind->describe != NULL;
  if (facts.nth_task != NULL) {
    need_jobs(builder, clause, &facts);
  } else if (holder == NULL && facts.obstacle == NULL &&
             (is_outside || facts.key == NULL || builder->assumes_reach)) {
    meet_need(builder->graph, builder->node);
  } else {
    if (holder != NULL && !task_has_ended(holder)) need_task(builder, holder);
    if (facts.key != NULL) add_edge(builder->graph, facts.key, builder->node, false);
  }
}

static void add_needs(Builder *builder, const Task *task) {
  const Clause *own = &task->wait.own;
  if (wait_group_of(task) != NULL) {
    need_children(builder, wait_group_of(task));
    return;
  }
  for (const Clause *clause = own; clause != NULL; clause = clause->next)
    if (!list_is_empty(&clause->link) || own->next == NULL) add_clause(builder, clause);
}

static void add_node(WaitGraph *graph, Task *task, Nanoseconds old) {
  bool is_open = task->wait.own.finding < FINDING_REPORTED, is_old = task->wait.since <= old;
  WaitNode node = {task, task->slot, task->number, task->wait.since, 1, is_open && is_old};
  size_t *place = address_map_put(&graph->node_by_task, (uintptr_t)task);
  graph->has_failed |= place == NULL || !bytes_append(&graph->nodes, &node, sizeof node);
  if (graph->has_failed) return;
  *place = wait_graph_size(graph);
  graph->old_waits = graph->suspects += node.is_suspect;
  graph->young_waits += is_open && !is_old;
}

void wait_graph_build(WaitGraph *graph, Loop *loop, Nanoseconds old, bool assumes_reach) {
  Builder builder = {graph, assumes_reach, 0};
  Scope *top = &loop->root->block.scope;
  for (Scope *scope = top; scope != NULL; scope = scope_walk(scope, top, true))
    if (scope->kind == SCOPE_TASK && is_node(&builder, scope->task))
      add_node(graph, scope->task, old);
  for (; builder.node < wait_graph_size(graph) && !graph->has_failed; builder.node++)
    add_needs(&builder, wait_graph_nodes(graph)[builder.node].task);
}

void wait_graph_clear(WaitGraph *graph) {
  bytes_clear(&graph->nodes);
  bytes_clear(&graph->edges);
  bytes_clear(&graph->released);
  address_map_clear(&graph->node_by_task);
  address_map_clear(&graph->edge_by_need);
  *graph = (WaitGraph){0};
}

#include "runtime/diagnostics/stuck_search.h"

#include <lauxlib.h>

/* Whether the node's task is still alive. If so, it is left on the stack. */
static bool push_task(lua_State *L, const WaitNode *node) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, node->slot);
  if (lua_touserdata(L, -1) == node->task && node->task->number == node->number) return true;
  lua_pop(L, 1);
  return false;
}

static bool is_still_waiting(lua_State *L, const WaitNode *node) {
  if (!push_task(L, node)) return false;
  lua_pop(L, 1);
  return node->task->state == TASK_WAITING && node->task->wait.since == node->since;
}

/* Adds what the task on top of the stack can reach when it runs, or what it has returned. */
static void add_task(HeapWalk *walk, lua_State *L) {
  lua_getiuservalue(L, -1, TASK_CONTENT);
  heap_walk_add(walk, L);
  lua_getiuservalue(L, -1, TASK_LOCALS);
  heap_walk_add(walk, L);
}

/* Whoever has a Task cannot reach into its stack. But every live Task is in the registry, so this
 * is also where the walk comes to the stacks of those that can go on. */
static bool reach(HeapWalk *walk, lua_State *L) {
  StuckSearch *search = CONTAINER_OF(walk, StuckSearch, walk);
  const Task *task = lua_touserdata(L, -1);
  if (lua_rawlen(L, -1) != sizeof *task || task->type != search->task_tag) {
    wait_graph_reach(&search->graph, task);
    return true;
  }
  if (wait_graph_find(&search->graph, task) == NULL) add_task(walk, L);
  return false;
}

/* A subject keeps its key alive, as a lock does its guard, but does not give it to anybody. */
static void avoid_subjects(StuckSearch *search, const Task *task) {
  for (const Clause *clause = &task->wait.own; clause != NULL; clause = clause->next) {
    const void *key = clause->kind->holder != NULL ? wait_facts_of(clause).key : NULL;
    if (key != NULL) heap_walk_avoid_userdata(&search->walk, clause->subject);
  }
}

/* The code that drives the loop goes on only once the run has ended. */
static void add_roots(StuckSearch *search, lua_State *L) {
  heap_walk_avoid_thread(&search->walk, search->loop->host);
  heap_walk_avoid_thread(&search->walk, L);
  for (size_t index = 0; index < wait_graph_size(&search->graph); index++)
    avoid_subjects(search, wait_graph_nodes(&search->graph)[index].task);
  lua_pushvalue(L, LUA_REGISTRYINDEX);
  heap_walk_add(&search->walk, L);
  search->has_roots = true;
}

/* Returns whether there was any. */
static bool add_released_tasks(StuckSearch *search, lua_State *L) {
  bool has_any = false;
  for (const WaitNode *node; (node = wait_graph_next_released(&search->graph)) != NULL;) {
    has_any = true;
    if (!push_task(L, node)) continue;
    add_task(&search->walk, L);
    lua_pop(L, 1);
  }
  return has_any;
}

static void release_woken_tasks(StuckSearch *search, lua_State *L) {
  for (size_t index = 0; index < wait_graph_size(&search->graph); index++) {
    WaitNode *node = &wait_graph_nodes(&search->graph)[index];
    if (node->needed > 0 && !is_still_waiting(L, node)) wait_graph_release(&search->graph, node);
  }
}

static int walk_slice(lua_State *L) {
  StuckSearch *search = lua_touserdata(L, 1);
  if (!search->has_roots) add_roots(search, L);
  do {
    bool has_more = heap_walk_advance(&search->walk, L);
    if (!has_more) release_woken_tasks(search, L);
    has_more |= add_released_tasks(search, L);
    search->is_complete = !has_more || search->graph.suspects == 0;
  } while (!search->is_complete && !search->walk.has_failed && clock_thread() < search->end);
  return 0;
}

void stuck_search_begin(StuckSearch *search, Loop *loop, Nanoseconds old) {
  stuck_search_end(search);
  search->loop = loop;
  search->switches = loop->switches;
  search->walk.reach = reach;
  wait_graph_build(&search->graph, loop, old, false);
  if (wait_graph_size(&search->graph) > 0)
    search->task_tag = wait_graph_nodes(&search->graph)->task->type;
}

static int judge(const StuckSearch *search, const WaitNode *node) {
  int finding = node->task->wait.own.finding;
  if (finding == FINDING_REPORTED) return finding;
  if (node->needed == 0) return finding == FINDING_SUSPECT ? FINDING_CLEARED : finding;
  if (search->graph.suspects == 0) return FINDING_NONE; /* it is young, and was not searched for */
  if (finding == FINDING_SUSPECT) return FINDING_STUCK;
  if (!search->is_complete) return finding;
  return search->switches == search->loop->switches ? FINDING_STUCK : FINDING_SUSPECT;
}

/* With the stack grown beforehand, the call takes no step of the collector either. */
static bool try_slice(StuckSearch *search, lua_State *L) {
  if (search->graph.has_failed || !lua_checkstack(L, 3 * LUA_MINSTACK)) return false;
  lua_pushcfunction(L, walk_slice);
  lua_pushlightuserdata(L, search);
  if (lua_pcall(L, 1, 0, 0) == LUA_OK) return !search->graph.has_failed && !search->walk.has_failed;
  lua_pop(L, 1);
  return false;
}

bool stuck_search_advance(StuckSearch *search, Nanoseconds duration, bool must_decide) {
  lua_State *L = search->loop->scratch;
  search->end = clock_thread() + duration;
  bool is_sound = try_slice(search, L);
  search->is_complete &= is_sound;
  bool has_found = false;
  for (size_t index = 0; index < wait_graph_size(&search->graph); index++) {
    if (!search->is_complete && !must_decide) break;
    const WaitNode *node = &wait_graph_nodes(&search->graph)[index];
    if (!is_still_waiting(L, node)) continue;
    node->task->wait.own.finding = (unsigned char)judge(search, node);
    has_found |= node->task->wait.own.finding == FINDING_STUCK;
  }
  if (search->is_complete || !is_sound) stuck_search_end(search);
  return has_found;
}

void stuck_search_end(StuckSearch *search) {
  if (search->loop == NULL) return;
  heap_walk_clear(&search->walk, search->loop->scratch);
  wait_graph_clear(&search->graph);
  *search = (StuckSearch){0};
}

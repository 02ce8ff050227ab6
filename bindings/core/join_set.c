#include "bindings/core/join_set.h"

#include "bindings/core/arguments.h"
#include "bindings/core/tasks.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/wait.h"

typedef enum Policy { STOP_ON_FAILURE, STOP_ON_ANY, STOP_ON_NONE, LEAVE_OPEN } Policy;

typedef struct Entry {
  Clause clause; /* observes the end of the task; its subject is this entry */
  struct JoinSet *set;
  Task *task;
  int nth_to_end; /* the index of the entry that was the nth to end, where this is the nth entry */
  bool was_new;   /* the task had not started when it was entered */
} Entry;

enum { JOIN_SET_TASKS = 1, JOIN_SET_OWNER, JOIN_SET_VALUES = JOIN_SET_OWNER };

typedef struct JoinSet {
  const ObjectType *type;
  const Task *owner; /* the task that made it */
  Policy policy;
  int count, ended;
  int wanted; /* how many must have ended for the waiters to be woken */
  int slot;   /* keeps it alive while tasks point at it */
  bool is_cancelled;
  List waiters;
  Entry entries[];
} JoinSet;

static const ObjectType join_set_type;

static void cancel_all(JoinSet *set) {
  if (set->is_cancelled) return;
  set->is_cancelled = true;
  for (int index = 0; index < set->count; index++) task_cancel(set->entries[index].task);
}

static bool on_end(Clause *clause) {
  Entry *entry = CONTAINER_OF(clause, Entry, clause);
  JoinSet *set = entry->set;
  bool is_watched = set->policy != LEAVE_OPEN || !list_is_empty(&set->waiters);
  set->entries[set->ended++].nth_to_end = (int)(entry - set->entries);
  if (set->policy == STOP_ON_ANY ||
      (set->policy == STOP_ON_FAILURE && entry->task->state != TASK_DONE))
    cancel_all(set);
  if (set->ended >= set->wanted) wait_wake_all(&set->waiters, 0);
  if (set->ended == set->count)
    luaL_unref(loop_scratch(entry->task->loop), LUA_REGISTRYINDEX, set->slot);
  return is_watched;
}

static const WaitKind entry_kind = {.observe = on_end};

const Task *join_set_owner(const Task *job) {
  for (Link *link = job->awaiters.previous; link != &job->awaiters; link = link->previous) {
    const Clause *clause = CONTAINER_OF(link, Clause, link);
    if (clause->kind != &entry_kind) continue;
    const Entry *entry = clause->subject;
    const JoinSet *set = entry->set;
    if (set->policy == LEAVE_OPEN && entry->was_new && !task_has_ended(set->owner))
      return set->owner;
  }
  return NULL;
}

static Task *nth_job(const Clause *clause, size_t nth) {
  const JoinSet *set = clause->subject;
  return nth < (size_t)set->count ? set->entries[nth].task : NULL;
}

static void describe(const Clause *clause, WaitFacts *facts) {
  const JoinSet *set = clause->subject;
  facts->nth_task = nth_job;
  facts->cancels_rest = set->policy == STOP_ON_ANY && !set->is_cancelled;
  facts->needed = facts->cancels_rest ? 1 : (size_t)set->wanted;
}

/* set:wait(count) waits until that many jobs have ended. Its waiters all want the same count.
 * A waiter that is cancelled stops the jobs itself: an `undo` would recurse through their sets.
 */
static int method_wait(lua_State *L) {
  static const WaitKind kind = {.name = "its jobs", .describe = describe};
  JoinSet *set = object_check(L, 1, &join_set_type);
  int wanted = (int)argument_integer(L, 2, 0, set->count);
  Task *task = wait_enter(L);
  if (set->ended >= wanted) return 0;
  set->wanted = wanted;
  return wait_on(L, task, &set->waiters, &kind, set);
}

/* set:ended(n) gives the index of the job that was the nth to end. */
static int method_ended(lua_State *L) {
  const JoinSet *set = object_check(L, 1, &join_set_type);
  lua_pushinteger(L, set->entries[argument_integer(L, 2, 1, set->ended) - 1].nth_to_end + 1);
  return 1;
}

static const WaitKind stop_wait;

/* Another task that shares the set may want fewer jobs, and so wake this one early. */
static int finish_stop(lua_State *L, Task *task) {
  JoinSet *set = lua_touserdata(L, 1);
  if (set->ended == set->count) return 0;
  if (list_is_empty(&set->waiters)) set->wanted = set->count;
  return wait_on(L, task, &set->waiters, &stop_wait, set);
}

static const WaitKind stop_wait = {.name = "its jobs",
                                   .uninterruptible = true,
                                   .is_last_resort = true,
                                   .finish = finish_stop,
                                   .describe = describe};

/* set:stop() cancels the jobs that are left, and waits for them whatever cancels this task. */
static int method_stop(lua_State *L) {
  JoinSet *set = object_check(L, 1, &join_set_type);
  cancel_all(set);
  if (set->ended == set->count) return 0;
  Loop *loop = loop_of(L);
  if (!wait_is_possible(L, loop)) wait_refuse(L, loop, "close"); /* of as_completed's iterator */
  return finish_stop(L, loop_current(loop));
}

/* Pushes the failure of the nth job to end, if nobody has had it. */
static bool take_failure(lua_State *L, const JoinSet *set, int nth) {
  int index = set->entries[nth].nth_to_end;
  Task *task = set->entries[index].task;
  if (task->state != TASK_FAILED || task->awaited) return false;
  task_mark_awaited(L, task);
  lua_getiuservalue(L, 1, JOIN_SET_TASKS);
  lua_rawgeti(L, -1, index + 1);
  lua_getiuservalue(L, -1, TASK_CONTENT);
  lua_replace(L, -3);
  lua_pop(L, 1);
  return true;
}

/* set:settle(error) prints the failures that nobody has had; but if `error` is a cancellation,
 * the first is raised in its place. */
static int method_settle(lua_State *L) {
  const JoinSet *set = object_check(L, 1, &join_set_type);
  lua_settop(L, 2);
  bool may_raise = failure_is_cancellation(L, loop_of(L), 2);
  for (int nth = 0; nth < set->ended; nth++) {
    if (!take_failure(L, set, nth)) continue;
    if (!may_raise) {
      failure_print(L, -1, "this job failed, and its combinator gives another outcome");
      lua_pop(L, 1);
    }
    may_raise = false;
  }
  if (lua_gettop(L) > 2) failure_raise(L);
  return 0;
}

static const luaL_Reg methods[] = {{"wait", method_wait},
                                   {"ended", method_ended},
                                   {"stop", method_stop},
                                   {"settle", method_settle},
                                   {NULL, NULL}};
static const luaL_Reg metamethods[] = {{"__close", method_settle}, {NULL, NULL}};
static const ObjectType join_set_type = {
    .name = "lull.JoinSet", .methods = methods, .metamethods = metamethods};

static void follow(JoinSet *set) {
  for (int index = 0; index < set->count; index++) {
    Entry *entry = &set->entries[index];
    if (task_has_ended(entry->task))
      on_end(&entry->clause);
    else
      wait_observe(&entry->task->awaiters, &entry->clause, &entry_kind, entry);
  }
}

int join_set_new(lua_State *L) {
  static const char *const policies[] = {"failure", "any", "none", "open", NULL};
  luaL_checktype(L, 1, LUA_TTABLE);
  Policy policy = (Policy)luaL_checkoption(L, 2, NULL, policies);
  const Task *owner = wait_check(L);
  size_t count = lua_rawlen(L, 1);
  JoinSet *set =
      object_new(L, &join_set_type, sizeof *set + count * sizeof(Entry), JOIN_SET_VALUES);
  set->owner = owner;
  set->policy = policy;
  set->count = (int)count;
  list_init(&set->waiters);
  for (int index = 0; index < set->count; index++) {
    lua_rawgeti(L, 1, index + 1);
    Task *task = object_check(L, -1, &task_type);
    set->entries[index] = (Entry){.set = set, .task = task, .was_new = task->state == TASK_NEW};
    lua_pop(L, 1);
  }
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, JOIN_SET_TASKS);
  task_push(L, owner);
  lua_setiuservalue(L, -2, JOIN_SET_OWNER);
  if (count == 0) return 1;
  lua_pushvalue(L, -1);
  set->slot = luaL_ref(L, LUA_REGISTRYINDEX);
  follow(set);
  return 1;
}

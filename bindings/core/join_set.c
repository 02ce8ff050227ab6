#include "bindings/core/join_set.h"

#include "bindings/core/arguments.h"
#include "bindings/core/tasks.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/unawaited.h"
#include "runtime/scheduler/wait.h"

typedef enum Policy { STOP_ON_FAILURE, STOP_ON_ANY, STOP_ON_NONE, LEAVE_OPEN } Policy;

typedef struct Entry {
  Clause clause; /* observes the end of the task; its subject is this entry */
  struct JoinSet *set;
  Task *task;     /* NULL once it has been handed out */
  int nth_to_end; /* the index of the entry that was the nth to end, where this is the nth entry */
  int left;       /* likewise, of the nth entry that has not been handed out */
  int place;      /* which nth that is for this entry */
  bool was_new;   /* the task had not started when it was entered */
} Entry;

enum { JOIN_SET_TASKS = 1, JOIN_SET_OWNER, JOIN_SET_RECORD, JOIN_SET_VALUES = JOIN_SET_RECORD };

typedef struct JoinSet {
  const ObjectType *type;
  const Task *owner; /* the task that made it */
  Policy policy;
  int count, ended;
  int early;   /* how many had ended before anything was cancelled */
  int given;   /* how many `take` has handed out */
  int anchors; /* the live jobs for whose sake `slot` keeps the set alive */
  int slot;
  bool is_cancelled;
  List waiters; /* for all the jobs */
  List takers;  /* for the next */
  Entry entries[];
} JoinSet;

/* An open set has a finalizer, which would keep its user values alive for one more collection. So
 * those belong to a handle, and the set is another of them. */
typedef struct Handle {
  const ObjectType *type;
  JoinSet *set;
} Handle;

static const ObjectType join_set_type, handle_type;

static JoinSet *check_set(lua_State *L) {
  const Handle *handle = object_test(L, 1, &handle_type);
  return handle != NULL ? handle->set : object_check(L, 1, &join_set_type);
}

static void cancel_all(JoinSet *set) {
  if (set->is_cancelled) return;
  set->is_cancelled = true;
  for (int index = 0; index < set->count; index++)
    if (set->entries[index].task != NULL) task_cancel(set->entries[index].task);
}

/* An open set that the program has dropped matters only to the jobs that join_set_owner knows. Any
 * other may last for ever, and must not keep the set. */
static bool is_anchor(const Entry *entry) {
  return entry->set->policy != LEAVE_OPEN || entry->was_new;
}

static bool wake_taker(JoinSet *set) {
  Clause *taker = wait_first(&set->takers);
  if (taker != NULL) wait_wake(taker, 0);
  return taker != NULL;
}

static bool on_end(Clause *clause) {
  Entry *entry = CONTAINER_OF(clause, Entry, clause);
  JoinSet *set = entry->set;
  bool is_watched = set->policy != LEAVE_OPEN || !list_is_empty(&set->waiters) || wake_taker(set);
  set->entries[set->ended++].nth_to_end = (int)(entry - set->entries);
  if (set->policy == STOP_ON_NONE && !set->is_cancelled && !task_is_cancelled(set->owner))
    set->early = set->ended;
  if (set->policy == STOP_ON_ANY ||
      (set->policy == STOP_ON_FAILURE && entry->task->state != TASK_DONE))
    cancel_all(set);
  if (set->ended == set->count) wait_wake_all(&set->waiters, 0);
  if (is_anchor(entry) && --set->anchors == 0)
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

/* Of the jobs that have not been handed out, in any order. */
static Task *nth_job(const Clause *clause, size_t nth) {
  const JoinSet *set = clause->subject;
  return nth < (size_t)(set->count - set->given) ? set->entries[set->entries[nth].left].task : NULL;
}

static void describe(const Clause *clause, WaitFacts *facts) {
  const JoinSet *set = clause->subject;
  facts->nth_task = nth_job;
  facts->cancels_rest = set->policy == STOP_ON_ANY && !set->is_cancelled;
  facts->needed = facts->cancels_rest ? 1 : (size_t)(set->count - set->given);
}

/* set:wait() waits until all the jobs have ended. A waiter that is cancelled stops the jobs itself:
 * an `undo` would recurse through their sets. */
static int method_wait(lua_State *L) {
  static const WaitKind kind = {.name = "its jobs", .describe = describe};
  JoinSet *set = check_set(L);
  Task *task = wait_enter(L);
  if (set->ended == set->count) return 0;
  return wait_on(L, task, &set->waiters, &kind, set);
}

/* set:ended(n) gives the index of the job that was the nth to end. */
static int method_ended(lua_State *L) {
  const JoinSet *set = check_set(L);
  lua_pushinteger(L, set->entries[argument_integer(L, 2, 1, set->ended) - 1].nth_to_end + 1);
  return 1;
}

static const WaitKind stop_wait = {
    .name = "its jobs", .uninterruptible = true, .is_last_resort = true, .describe = describe};

/* set:stop() cancels the jobs that are left, and waits for them whatever cancels this task. */
static int method_stop(lua_State *L) {
  JoinSet *set = check_set(L);
  cancel_all(set);
  wait_wake_all(&set->takers, 0);
  if (set->ended == set->count) return 0;
  Loop *loop = loop_of(L);
  if (!wait_is_possible(L, loop)) wait_refuse(L, loop, "close"); /* of as_completed's iterator */
  return wait_on(L, loop_current(loop), &set->waiters, &stop_wait, set);
}

static Task *nth_to_end(const JoinSet *set, int nth) {
  return set->entries[set->entries[nth].nth_to_end].task;
}

/* Pushes the failure of the nth job to end, if nobody has had it. */
static bool push_failure(lua_State *L, const JoinSet *set, int nth) {
  const Task *task = nth_to_end(set, nth);
  if (task == NULL || task->state != TASK_FAILED || task->awaited) return false;
  lua_getiuservalue(L, 1, JOIN_SET_TASKS);
  lua_rawgeti(L, -1, set->entries[nth].nth_to_end + 1);
  lua_getiuservalue(L, -1, TASK_CONTENT);
  lua_replace(L, -3);
  lua_pop(L, 1);
  return true;
}

/* set:settle(error) prints the failures that nobody has had; but if `error` is a cancellation,
 * the first is raised in its place. gather_settled raises none that came before the cancellation.
 */
static int method_settle(lua_State *L) {
  const JoinSet *set = check_set(L);
  lua_settop(L, 2);
  bool may_raise = failure_is_cancellation(L, loop_of(L), 2);
  for (int nth = 0; nth < set->ended; nth++) {
    if (!push_failure(L, set, nth)) continue;
    task_mark_awaited(L, nth_to_end(set, nth));
    if (may_raise && (set->policy != STOP_ON_NONE || nth >= set->early)) {
      may_raise = false;
      continue;
    }
    failure_print(L, -1, "this job failed, and its combinator gives another outcome");
    lua_pop(L, 1);
  }
  if (lua_gettop(L) > 2) failure_raise(L);
  return 0;
}

static bool is_spent(const JoinSet *set) { return set->is_cancelled || set->given == set->count; }

static int method_is_spent(lua_State *L) {
  lua_pushboolean(L, is_spent(check_set(L)));
  return 1;
}

static int hand_out(lua_State *L, JoinSet *set) {
  int index = set->entries[set->given++].nth_to_end;
  int place = set->entries[index].place, last = set->entries[set->count - set->given].left;
  set->entries[place].left = last;
  set->entries[last].place = place;
  if (is_spent(set)) wait_wake_all(&set->takers, 0);
  lua_getiuservalue(L, 1, JOIN_SET_TASKS);
  lua_pushinteger(L, index + 1);
  lua_rawgeti(L, -2, index + 1);
  set->entries[index].task = NULL;
  lua_pushboolean(L, false);
  lua_rawseti(L, -4, index + 1);
  return 2;
}

/* For a taker that was woken, and leaves: a failure that was spared printing for its sake may now
 * never be asked for. */
static void pass_on(lua_State *L, JoinSet *set) {
  if (set->given == set->ended || wake_taker(set)) return;
  for (int nth = set->given; nth < set->ended; nth++) {
    if (!push_failure(L, set, nth)) continue;
    failure_print(L, -1, "the task that was awaiting it has been cancelled");
    lua_pop(L, 1);
    if (nth_to_end(set, nth) != NULL) unawaited_weaken(nth_to_end(set, nth));
  }
}

static void describe_taking(const Clause *clause, WaitFacts *facts) {
  (void)clause;
  facts->nth_task = nth_job;
  facts->needed = 1;
}

static int finish_take(lua_State *L, Task *task);

static const WaitKind take_wait = {
    .name = "its jobs", .hands_over = true, .finish = finish_take, .describe = describe_taking};

/* Each job that ends wakes one taker, but another may come first. */
static int finish_take(lua_State *L, Task *task) {
  JoinSet *set = check_set(L);
  if (task_is_cancelled(task)) {
    pass_on(L, set);
    wait_raise_cancellation(L, task);
  }
  if (is_spent(set)) return 0;
  return set->given < set->ended ? hand_out(L, set)
                                 : wait_on(L, task, &set->takers, &take_wait, set);
}

/* set:take() waits for the next job to end, and gives its index and Task, which the set lets go of.
 * It gives nothing once all have been taken or the set has been stopped. */
static int method_take(lua_State *L) {
  check_set(L);
  return finish_take(L, wait_enter(L));
}

static int finalize(lua_State *L) {
  JoinSet *set = lua_touserdata(L, 1);
  if (set->anchors > 0) return 0; /* the state is closing */
  for (int index = 0; index < set->count; index++) list_remove(&set->entries[index].clause.link);
  set->ended = set->count = set->given = 0;
  return 0;
}

static const luaL_Reg methods[] = {{"wait", method_wait}, {"ended", method_ended},
                                   {"stop", method_stop}, {"settle", method_settle},
                                   {"take", method_take}, {"is_spent", method_is_spent},
                                   {NULL, NULL}};
static const luaL_Reg metamethods[] = {{"__close", method_settle}, {NULL, NULL}};
static const luaL_Reg open_metamethods[] = {{"__gc", finalize}, {NULL, NULL}};
static const ObjectType join_set_type = {
    .name = "lull.JoinSet", .methods = methods, .metamethods = metamethods};
static const ObjectType open_set_type = {.name = "lull.JoinSet", .metamethods = open_metamethods};
static const ObjectType handle_type = {.name = "lull.JoinSet", .methods = methods};

/* Pushes the set, or its handle. */
static JoinSet *push_set(lua_State *L, Policy policy, int count) {
  size_t size = sizeof(JoinSet) + (size_t)count * sizeof(Entry);
  if (policy != LEAVE_OPEN) return object_new(L, &join_set_type, size, JOIN_SET_OWNER);
  Handle *handle = object_new(L, &handle_type, sizeof *handle, JOIN_SET_VALUES);
  handle->set = object_new(L, &open_set_type, size, 0);
  lua_setiuservalue(L, -2, JOIN_SET_RECORD);
  return handle->set;
}

static void follow(JoinSet *set) {
  for (int index = 0; index < set->count; index++) {
    Entry *entry = &set->entries[index];
    if (task_has_ended(entry->task))
      on_end(&entry->clause);
    else
      wait_observe(&entry->task->awaiters, &entry->clause, &entry_kind, entry);
  }
}

static int new_set(lua_State *L, Policy policy) {
  luaL_checktype(L, 1, LUA_TTABLE);
  const Task *owner = wait_check(L);
  int count = (int)lua_rawlen(L, 1), anchors = 0;
  JoinSet *set = push_set(L, policy, count);
  set->owner = owner;
  set->policy = policy;
  list_init(&set->waiters);
  list_init(&set->takers);
  for (int index = 0; index < count; index++) {
    lua_rawgeti(L, 1, index + 1);
    Task *task = object_check(L, -1, &task_type);
    set->entries[index] = (Entry){.set = set,
                                  .task = task,
                                  .left = index,
                                  .place = index,
                                  .was_new = task->state == TASK_NEW};
    list_init(&set->entries[index].clause.link);
    anchors += is_anchor(&set->entries[index]);
    lua_pop(L, 1);
  }
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, JOIN_SET_TASKS);
  task_push(L, owner);
  lua_setiuservalue(L, -2, JOIN_SET_OWNER);
  if (anchors > 0) {
    lua_pushvalue(L, -1);
    set->slot = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  set->anchors = anchors;
  set->count = count;
  follow(set);
  return 1;
}

int join_set_new(lua_State *L) {
  static const char *const policies[] = {"failure", "any", "none", NULL};
  return new_set(L, (Policy)luaL_checkoption(L, 2, NULL, policies));
}

int completions_new(lua_State *L) { return new_set(L, LEAVE_OPEN); }

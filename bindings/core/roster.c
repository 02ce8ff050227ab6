#include "bindings/core/roster.h"

#include "bindings/core/arguments.h"
#include "bindings/core/tasks.h"
#include "runtime/failure.h"
#include "runtime/wait.h"

typedef enum Policy { STOP_ON_FAILURE, STOP_ON_ANY, STOP_ON_NONE, LEAVE_OPEN } Policy;

typedef struct Entry {
  Watcher watcher;
  struct Roster *roster;
  Task *task;
  int nth_to_end; /* the index of the entry that was the nth to end, where this is the nth entry */
  bool was_new;   /* the task had not started when it was entered */
} Entry;

enum { ROSTER_TASKS = 1, ROSTER_PATRON, ROSTER_VALUES = ROSTER_PATRON };

typedef struct Roster {
  const ObjectType *type;
  const Task *patron; /* the task that made it */
  Policy policy;
  int count, ended;
  int wanted; /* how many must have ended for the waiters to be woken */
  int slot;   /* keeps it alive while tasks point at it */
  bool is_cancelled;
  List waiters;
  Entry entries[];
} Roster;

static const ObjectType roster_type;

static void cancel_all(Roster *roster) {
  if (roster->is_cancelled) return;
  roster->is_cancelled = true;
  for (int index = 0; index < roster->count; index++) task_cancel(roster->entries[index].task);
}

static bool on_end(Watcher *watcher) {
  Entry *entry = CONTAINER_OF(watcher, Entry, watcher);
  Roster *roster = entry->roster;
  bool is_watched = roster->policy != LEAVE_OPEN || !list_is_empty(&roster->waiters);
  roster->entries[roster->ended++].nth_to_end = (int)(entry - roster->entries);
  if (roster->policy == STOP_ON_ANY ||
      (roster->policy == STOP_ON_FAILURE && entry->task->state != TASK_DONE))
    cancel_all(roster);
  if (roster->ended >= roster->wanted) wait_wake_all(&roster->waiters, 0);
  if (roster->ended == roster->count)
    luaL_unref(entry->task->loop->scratch, LUA_REGISTRYINDEX, roster->slot);
  return is_watched;
}

const Task *roster_patron(const Task *job) {
  for (Watcher *watcher = job->watchers; watcher != NULL; watcher = watcher->next) {
    if (watcher->ended != on_end) continue;
    const Entry *entry = CONTAINER_OF(watcher, Entry, watcher);
    const Roster *roster = entry->roster;
    if (roster->policy == LEAVE_OPEN && entry->was_new && !task_has_ended(roster->patron))
      return roster->patron;
  }
  return NULL;
}

/* roster:wait(count) waits until that many jobs have ended. Its waiters all want the same count.
 * A waiter that is cancelled stops the jobs itself: an `undo` would recurse through their rosters.
 */
static int method_wait(lua_State *L) {
  static const WaitKind kind = {.name = "its jobs"};
  Roster *roster = object_check(L, 1, &roster_type);
  int wanted = (int)argument_integer(L, 2, 0, roster->count);
  Task *task = wait_enter(L);
  if (roster->ended >= wanted) return 0;
  roster->wanted = wanted;
  wait_in_line(task, &roster->waiters);
  return wait_suspend(L, task, &kind, roster);
}

/* roster:ended(n) gives the index of the job that was the nth to end. */
static int method_ended(lua_State *L) {
  const Roster *roster = object_check(L, 1, &roster_type);
  lua_pushinteger(L, roster->entries[argument_integer(L, 2, 1, roster->ended) - 1].nth_to_end + 1);
  return 1;
}

static const WaitKind stop_wait;

/* Another task that shares the roster may want fewer jobs, and so wake this one early. */
static int finish_stop(lua_State *L, Task *task) {
  Roster *roster = lua_touserdata(L, 1);
  if (roster->ended == roster->count) return 0;
  if (list_is_empty(&roster->waiters)) roster->wanted = roster->count;
  wait_in_line(task, &roster->waiters);
  return wait_suspend(L, task, &stop_wait, roster);
}

static const WaitKind stop_wait = {
    .name = "its jobs", .uninterruptible = true, .is_last_resort = true, .finish = finish_stop};

/* roster:stop() cancels the jobs that are left, and waits for them whatever cancels this task. */
static int method_stop(lua_State *L) {
  Roster *roster = object_check(L, 1, &roster_type);
  cancel_all(roster);
  if (roster->ended == roster->count) return 0;
  Loop *loop = loop_of(L);
  if (!wait_is_possible(L, loop)) wait_refuse(L, loop, "close"); /* of as_completed's iterator */
  return finish_stop(L, loop->current);
}

/* Pushes the failure of the nth job to end, if nobody has had it. */
static bool take_failure(lua_State *L, const Roster *roster, int nth) {
  int index = roster->entries[nth].nth_to_end;
  Task *task = roster->entries[index].task;
  if (task->state != TASK_FAILED || task->awaited) return false;
  task_mark_awaited(L, task);
  lua_getiuservalue(L, 1, ROSTER_TASKS);
  lua_rawgeti(L, -1, index + 1);
  lua_getiuservalue(L, -1, TASK_CONTENT);
  lua_replace(L, -3);
  lua_pop(L, 1);
  return true;
}

/* roster:settle(error) prints the failures that nobody has had; but if `error` is a cancellation,
 * the first is raised in its place. */
static int method_settle(lua_State *L) {
  const Roster *roster = object_check(L, 1, &roster_type);
  lua_settop(L, 2);
  bool may_raise = failure_is_cancellation(L, loop_of(L), 2);
  for (int nth = 0; nth < roster->ended; nth++) {
    if (!take_failure(L, roster, nth)) continue;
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
static const ObjectType roster_type = {"lull.Roster", methods, metamethods};

static void follow(Roster *roster) {
  for (int index = 0; index < roster->count; index++) {
    Entry *entry = &roster->entries[index];
    if (task_has_ended(entry->task))
      on_end(&entry->watcher);
    else
      task_watch(entry->task, &entry->watcher);
  }
}

int roster_new(lua_State *L) {
  static const char *const policies[] = {"failure", "any", "none", "open", NULL};
  luaL_checktype(L, 1, LUA_TTABLE);
  Policy policy = (Policy)luaL_checkoption(L, 2, NULL, policies);
  const Task *patron = wait_check(L);
  size_t count = lua_rawlen(L, 1);
  Roster *roster =
      object_new(L, &roster_type, sizeof *roster + count * sizeof(Entry), ROSTER_VALUES);
  roster->patron = patron;
  roster->policy = policy;
  roster->count = (int)count;
  list_init(&roster->waiters);
  for (int index = 0; index < roster->count; index++) {
    lua_rawgeti(L, 1, index + 1);
    Task *task = object_check(L, -1, &task_type);
    roster->entries[index] = (Entry){.watcher.ended = on_end,
                                     .roster = roster,
                                     .task = task,
                                     .was_new = task->state == TASK_NEW};
    lua_pop(L, 1);
  }
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, ROSTER_TASKS);
  task_push(L, patron);
  lua_setiuservalue(L, -2, ROSTER_PATRON);
  if (count == 0) return 1;
  lua_pushvalue(L, -1);
  roster->slot = luaL_ref(L, LUA_REGISTRYINDEX);
  follow(roster);
  return 1;
}

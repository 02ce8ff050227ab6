/* lull.event and lull.future: a flag that tasks wait for, without and with a value. */
#include "bindings/core/choice.h"
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "runtime/base/values.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/wait.h"

/* A future's one user value is its failure, or its values as from values_pack. */
typedef struct Flag {
  const ObjectType *type;
  List waiters;
  bool is_set;
  bool is_rejected, was_awaited;
} Flag;

static const ObjectType event_type, future_type;

static int push_flag(lua_State *L, const ObjectType *type, int user_values) {
  Flag *flag = object_new(L, type, sizeof *flag, user_values);
  list_init(&flag->waiters);
  return 1;
}

static void set_flag(Flag *flag) {
  flag->is_set = true;
  wait_wake_all(&flag->waiters, 0);
}

static int push_is_set(lua_State *L, const Flag *flag) {
  lua_pushboolean(L, flag->is_set);
  return 1;
}

static int event_set(lua_State *L) {
  set_flag(object_check(L, 1, &event_type));
  return 0;
}

static int event_clear(lua_State *L) {
  Flag *event = object_check(L, 1, &event_type);
  event->is_set = false;
  return 0;
}

static int event_is_set(lua_State *L) { return push_is_set(L, object_check(L, 1, &event_type)); }

/* It counts even if the event has been cleared again by now. */
static int finish_event(lua_State *L, Task *task) {
  (void)L, (void)task;
  return 0;
}

static const WaitKind event_kind = {.name = "an event", .finish = finish_event};

static int event_wait(lua_State *L) {
  Flag *event = object_check(L, 1, &event_type);
  Task *task = wait_enter(L);
  return event->is_set ? 0 : wait_on(L, task, &event->waiters, &event_kind, event);
}

static int event_select(lua_State *L, int index, Choice *choice) {
  Flag *event = lua_touserdata(L, index);
  return event->is_set ? 0 : select_wait(choice, &event->waiters, &event_kind, event);
}

/* Settles the future with the value on top, unless it is settled. */
static int settle(lua_State *L, Flag *future, bool is_rejected) {
  bool is_first = !future->is_set;
  if (is_first) {
    lua_setiuservalue(L, 1, 1);
    future->is_rejected = is_rejected;
    set_flag(future);
  }
  lua_pushboolean(L, is_first);
  return 1;
}

static int future_resolve(lua_State *L) {
  Flag *future = object_check(L, 1, &future_type);
  values_pack(L, lua_gettop(L) - 1);
  return settle(L, future, false);
}

static int future_reject(lua_State *L) {
  Flag *future = object_check(L, 1, &future_type);
  lua_settop(L, 2);
  lua_pushliteral(L, "");
  failure_push_remote(L);
  return settle(L, future, true);
}

static int push_outcome(lua_State *L, int index) {
  Flag *future = lua_touserdata(L, index);
  future->was_awaited = true;
  lua_getiuservalue(L, index, 1);
  if (future->is_rejected) failure_raise(L);
  return values_unpack(L);
}

static int finish_future(lua_State *L, Task *task) {
  return push_outcome(L, task->wait.fired->index);
}

static const WaitKind future_kind = {.name = "a future", .finish = finish_future};

static int future_await(lua_State *L) {
  Flag *future = object_check(L, 1, &future_type);
  Task *task = wait_enter(L);
  if (future->is_set) return push_outcome(L, 1);
  return wait_on(L, task, &future->waiters, &future_kind, future);
}

static int future_select(lua_State *L, int index, Choice *choice) {
  Flag *future = lua_touserdata(L, index);
  if (future->is_set) return push_outcome(L, index);
  return select_wait(choice, &future->waiters, &future_kind, future);
}

static int future_done(lua_State *L) { return push_is_set(L, object_check(L, 1, &future_type)); }

static int future_finalize(lua_State *L) {
  const Flag *future = object_check(L, 1, &future_type);
  lua_getiuservalue(L, 1, 1);
  if (future->is_rejected && !future->was_awaited)
    failure_print(L, -1, "a future was rejected with this, and nobody awaited it");
  return 0;
}

static const luaL_Reg event_methods[] = {{"set", event_set},
                                         {"clear", event_clear},
                                         {"is_set", event_is_set},
                                         {"wait", event_wait},
                                         {NULL, NULL}};
static const luaL_Reg future_methods[] = {{"resolve", future_resolve},
                                          {"reject", future_reject},
                                          {"await", future_await},
                                          {"done", future_done},
                                          {NULL, NULL}};
static const luaL_Reg future_metamethods[] = {{"__gc", future_finalize}, {NULL, NULL}};
static const ObjectType event_type = {
    .name = "lull.Event", .methods = event_methods, .select = event_select};
static const ObjectType future_type = {.name = "lull.Future",
                                       .methods = future_methods,
                                       .metamethods = future_metamethods,
                                       .select = future_select};

static int new_event(lua_State *L) { return push_flag(L, &event_type, 0); }

static int new_future(lua_State *L) { return push_flag(L, &future_type, 1); }

void register_events(lua_State *L) {
  static const luaL_Reg functions[] = {{"event", new_event}, {"future", new_future}, {NULL, NULL}};
  functions_register(L, functions);
}

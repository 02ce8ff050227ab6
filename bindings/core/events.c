/* lull.event and lull.future: a flag that tasks wait for, without and with a value. */
#include "bindings/core/events.h"

#include "bindings/core/choice.h"
#include "bindings/core/object.h"
#include "bindings/core/object_name.h"
#include "bindings/core/openers.h"
#include "runtime/base/values.h"
#include "runtime/base/weak_table.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/wait.h"

/* User values. A future's content is its failure, or its values as from values_pack. */
enum { FLAG_NAME = 1, FUTURE_CONTENT };

/* A future is one too. */
struct Event {
  const ObjectType *type;
  List waiters;
  ObjectName name;
  bool is_set, is_for_peer;
  bool is_rejected, was_awaited;
};

static const ObjectType event_type, future_type;

static int push_flag(lua_State *L, const ObjectType *type, int user_values) {
  lua_settop(L, 1);
  object_check_name_option(L, 1);
  Event *flag = object_new(L, type, sizeof *flag, user_values);
  list_init(&flag->waiters);
  object_set_name(L, 1, FLAG_NAME, type == &event_type ? "event" : "future", &flag->name);
  return 1;
}

Event *event_test(lua_State *L, int index) { return object_test(L, index, &event_type); }

Event *event_push_for_peer(lua_State *L) {
  Event *event = object_new(L, &event_type, sizeof *event, 0);
  list_init(&event->waiters);
  event->is_for_peer = true;
  return event;
}

static void describe(const Clause *clause, WaitFacts *facts) {
  const Event *flag = clause->subject;
  *facts = (WaitFacts){.name = &flag->name, .key = flag};
}

void event_set(Event *event) {
  event->is_set = true;
  wait_wake_all(&event->waiters, 0);
}

static int push_is_set(lua_State *L, const Event *flag) {
  lua_pushboolean(L, flag->is_set);
  return 1;
}

static int method_set(lua_State *L) {
  event_set(object_check(L, 1, &event_type));
  return 0;
}

static int event_clear(lua_State *L) {
  Event *event = object_check(L, 1, &event_type);
  event->is_set = false;
  return 0;
}

static int event_is_set(lua_State *L) { return push_is_set(L, object_check(L, 1, &event_type)); }

/* It counts even if the event has been cleared again by now. */
static int finish_event(lua_State *L, Task *task) {
  (void)L, (void)task;
  return 0;
}

static const WaitKind *kind_of(const Event *event) {
  static const WaitKind of_task = {
      .name = "an event", .finish = finish_event, .describe = describe};
  static const WaitKind of_peer = {
      .name = "an event", .source = SOURCE_PEER, .finish = finish_event};
  return event->is_for_peer ? &of_peer : &of_task;
}

static int event_wait(lua_State *L) {
  Event *event = object_check(L, 1, &event_type);
  Task *task = wait_enter(L);
  return event->is_set ? 0 : wait_on(L, task, &event->waiters, kind_of(event), event);
}

static int event_select(lua_State *L, int index, Choice *choice) {
  Event *event = lua_touserdata(L, index);
  return event->is_set ? 0 : select_wait(choice, &event->waiters, kind_of(event), event);
}

/* Settles the future with the value on top, unless it is settled. */
static int settle(lua_State *L, Event *future, bool is_rejected) {
  bool is_first = !future->is_set;
  if (is_first) {
    lua_setiuservalue(L, 1, FUTURE_CONTENT);
    future->is_rejected = is_rejected;
    event_set(future);
  }
  lua_pushboolean(L, is_first);
  return 1;
}

static int future_resolve(lua_State *L) {
  Event *future = object_check(L, 1, &future_type);
  values_pack(L, lua_gettop(L) - 1);
  return settle(L, future, false);
}

/* In the registry: a table whose weak keys are the futures that were rejected. */
static const char rejected_key = 0;

static int future_reject(lua_State *L) {
  Event *future = object_check(L, 1, &future_type);
  lua_settop(L, 2);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &rejected_key);
  lua_pushvalue(L, 1);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
  lua_pushliteral(L, "");
  failure_push_remote(L);
  return settle(L, future, true);
}

static int push_outcome(lua_State *L, int index) {
  Event *future = lua_touserdata(L, index);
  future->was_awaited = true;
  lua_getiuservalue(L, index, FUTURE_CONTENT);
  if (future->is_rejected) failure_raise(L);
  return values_unpack(L);
}

static int finish_future(lua_State *L, Task *task) {
  return push_outcome(L, task->wait.fired->index);
}

static const WaitKind future_kind = {
    .name = "a future", .finish = finish_future, .describe = describe};

static int future_await(lua_State *L) {
  Event *future = object_check(L, 1, &future_type);
  Task *task = wait_enter(L);
  if (future->is_set) return push_outcome(L, 1);
  return wait_on(L, task, &future->waiters, &future_kind, future);
}

static int future_select(lua_State *L, int index, Choice *choice) {
  Event *future = lua_touserdata(L, index);
  if (future->is_set) return push_outcome(L, index);
  return select_wait(choice, &future->waiters, &future_kind, future);
}

static int future_done(lua_State *L) { return push_is_set(L, object_check(L, 1, &future_type)); }

static void report_if_unawaited(lua_State *L, int index) {
  const Event *future = lua_touserdata(L, index);
  lua_getiuservalue(L, index, FUTURE_CONTENT);
  if (future->is_rejected && !future->was_awaited)
    failure_print(L, -1, "a future was rejected with this, and nobody awaited it");
  lua_pop(L, 1);
}

static int future_finalize(lua_State *L) {
  object_check(L, 1, &future_type);
  report_if_unawaited(L, 1);
  return 0;
}

void futures_forget_rejections(lua_State *L) {
  weak_table_push(L, "k");
  lua_rawsetp(L, LUA_REGISTRYINDEX, &rejected_key);
}

/* Reporting can run code that rejects more futures, so they get a new table. */
void futures_report_rejections(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &rejected_key);
  futures_forget_rejections(L);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) report_if_unawaited(L, -2);
  lua_pop(L, 1);
}

static const luaL_Reg event_methods[] = {{"set", method_set},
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

static int new_event(lua_State *L) { return push_flag(L, &event_type, FLAG_NAME); }

static int new_future(lua_State *L) { return push_flag(L, &future_type, FUTURE_CONTENT); }

void register_events(lua_State *L) {
  static const luaL_Reg functions[] = {{"event", new_event}, {"future", new_future}, {NULL, NULL}};
  functions_register(L, functions);
  futures_forget_rejections(L);
}

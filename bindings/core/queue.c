/* lull.queue and lull.select. An item goes straight to a task that waits for one, and a task that
 * waits to put has its item taken from it, so getters wait only on an empty queue, putters only on
 * a full one, and no newcomer can overtake either. */
#include <limits.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/core/store.h"
#include "bindings/modules.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/wait.h"

typedef struct Queue {
  const ObjectType *type;
  Loop *loop;
  Store store;
  lua_Integer maxsize;
  lua_Integer unfinished; /* items put, for which task_done has not been called */
  List getters, putters, joiners;
  bool is_closed;
} Queue;

enum { OUTCOME_SERVED, OUTCOME_CLOSED };

/* The stack of `put`. */
enum { QUEUE = 1, ITEM, PRIORITY };

static const ObjectType queue_type;

static _Noreturn void raise_closed(lua_State *L) {
  error_object_raise(L, "closed", "the queue is closed");
}

/* A task that was woken by the closing was handed nothing, so its cancellation comes first. */
static bool was_served(lua_State *L, Task *task) {
  if (task->outcome == OUTCOME_CLOSED && task_is_cancelled(task)) wait_raise_cancellation(L, task);
  return task->outcome == OUTCOME_SERVED;
}

static int finish_put(lua_State *L, Task *task) {
  if (!was_served(L, task)) raise_closed(L);
  return 0;
}

static int finish_get(lua_State *L, Task *task) {
  if (!was_served(L, task)) raise_closed(L);
  return 1;
}

static int finish_next_item(lua_State *L, Task *task) {
  if (!was_served(L, task)) lua_pushnil(L);
  return 1;
}

static int finish_select(lua_State *L, Task *task) { return finish_get(L, task) + 1; }

static const WaitKind put_wait = {
    .name = "room in a queue", .hands_over = true, .finish = finish_put};
static const WaitKind get_wait = {
    .name = "an item from a queue", .hands_over = true, .finish = finish_get};
static const WaitKind items_wait = {
    .name = "an item from a queue", .hands_over = true, .finish = finish_next_item};
static const WaitKind select_wait = {
    .name = "an item from any of several queues", .hands_over = true, .finish = finish_select};
static const WaitKind join_wait = {
    .name = "the items of a queue to be done",
    .help = "`join` returns once `task_done` has been called for each item that was put"};

static Priority priority_at(lua_State *L, int index, const Queue *queue) {
  if (queue->store.order != ORDER_PRIORITY) return 0;
  return lua_isinteger(L, index) ? (Priority)lua_tointeger(L, index) : lua_tonumber(L, index);
}

static Queue *check_put(lua_State *L) {
  Queue *queue = object_check(L, QUEUE, &queue_type);
  if (lua_isnoneornil(L, ITEM)) argument_error(L, ITEM, "an item cannot be nil");
  if (queue->store.order == ORDER_PRIORITY && !lua_isnoneornil(L, PRIORITY))
    argument_number(L, PRIORITY);
  return queue;
}

static void hand_over(lua_State *L, Task *getter) {
  bool names_queue = getter->wait.kind == &select_wait;
  if (names_queue) lua_pushvalue(L, QUEUE);
  lua_pushvalue(L, ITEM);
  lua_xmove(L, getter->active, names_queue ? 2 : 1);
  wait_wake(getter, OUTCOME_SERVED);
}

/* Returns false if the queue is full. */
static bool offer(lua_State *L, Queue *queue) {
  Store *store = &queue->store;
  while (store->count == store->capacity && store->count < queue->maxsize)
    store_grow(L, QUEUE, store);
  if (queue->is_closed) raise_closed(L);
  if (store->count == queue->maxsize) return false;
  queue->unfinished++;
  Task *getter = wait_first(&queue->getters);
  if (getter != NULL) {
    hand_over(L, getter);
  } else {
    int slot = store_open_slot(L, QUEUE, store, priority_at(L, PRIORITY, queue));
    lua_pushvalue(L, ITEM);
    lua_rawseti(L, -2, slot);
  }
  return true;
}

static int method_put(lua_State *L) {
  Queue *queue = check_put(L);
  Task *task = wait_enter_on(L, queue->loop);
  if (offer(L, queue)) return 0;
  lua_settop(L, PRIORITY);
  wait_in_line(task, &queue->putters);
  return wait_suspend(L, task, &put_wait, queue);
}

static int method_try_put(lua_State *L) {
  lua_pushboolean(L, offer(L, check_put(L)));
  return 1;
}

/* The item and the priority of a waiting putter are the top two values of its stack. */
static void admit(lua_State *L, int index, Queue *queue, Task *putter) {
  int slot = store_open_slot(L, index, &queue->store, priority_at(putter->active, -1, queue));
  lua_pushvalue(putter->active, -2);
  lua_xmove(putter->active, L, 1);
  lua_rawseti(L, -2, slot);
  lua_pop(L, 1);
  queue->unfinished++;
  wait_wake(putter, OUTCOME_SERVED);
}

/* Leaves on top the next item of the queue at `index`, if it has one. */
static bool take(lua_State *L, int index, Queue *queue) {
  if (queue->store.count == 0) return false;
  store_take(L, index, &queue->store);
  Task *putter = wait_first(&queue->putters);
  if (putter != NULL) admit(L, index, queue, putter);
  return true;
}

static int method_get(lua_State *L) {
  Queue *queue = object_check(L, QUEUE, &queue_type);
  Task *task = wait_enter_on(L, queue->loop);
  if (take(L, QUEUE, queue)) return 1;
  if (queue->is_closed) raise_closed(L);
  wait_in_line(task, &queue->getters);
  return wait_suspend(L, task, &get_wait, queue);
}

static int method_try_get(lua_State *L) {
  if (!take(L, QUEUE, object_check(L, QUEUE, &queue_type))) lua_pushnil(L);
  return 1;
}

static int next_item(lua_State *L) {
  Queue *queue = lua_touserdata(L, lua_upvalueindex(3));
  Task *task = wait_enter_on(L, queue->loop);
  if (take(L, lua_upvalueindex(3), queue)) return 1;
  if (queue->is_closed) {
    lua_pushnil(L);
    return 1;
  }
  wait_in_line(task, &queue->getters);
  return wait_suspend(L, task, &items_wait, queue);
}

static int method_items(lua_State *L) {
  object_check(L, QUEUE, &queue_type);
  lua_settop(L, QUEUE);
  function_push(L, "items", next_item, 1);
  return 1;
}

static int method_task_done(lua_State *L) {
  Queue *queue = object_check(L, QUEUE, &queue_type);
  if (queue->unfinished == 0) raise_misuse(L, "'task_done' called more times than items were put");
  if (--queue->unfinished == 0) wait_wake_all(&queue->joiners, 0);
  return 0;
}

static int method_join(lua_State *L) {
  Queue *queue = object_check(L, QUEUE, &queue_type);
  Task *task = wait_enter(L);
  if (queue->unfinished == 0) return 0;
  wait_in_line(task, &queue->joiners);
  return wait_suspend(L, task, &join_wait, queue);
}

/* A task in `select` keeps its places at the queues that are still open. */
static int method_close(lua_State *L) {
  Queue *queue = object_check(L, QUEUE, &queue_type);
  queue->is_closed = true;
  wait_wake_all(&queue->putters, OUTCOME_CLOSED);
  wait_dismiss_all(&queue->getters, OUTCOME_CLOSED);
  return 0;
}

static int length(lua_State *L) {
  const Queue *queue = object_check(L, QUEUE, &queue_type);
  lua_pushinteger(L, queue->store.count);
  return 1;
}

static const luaL_Reg methods[] = {{"put", method_put},
                                   {"get", method_get},
                                   {"try_put", method_try_put},
                                   {"try_get", method_try_get},
                                   {"task_done", method_task_done},
                                   {"join", method_join},
                                   {"close", method_close},
                                   {"items", method_items},
                                   {NULL, NULL}};
static const luaL_Reg metamethods[] = {{"__len", length}, {"__close", method_close}, {NULL, NULL}};
static const ObjectType queue_type = {"lull.Queue", methods, metamethods};

/* Pushes the first of the `count` queues that has an item, and that item. */
static bool take_from_any(lua_State *L, int count) {
  for (int index = 1; index <= count; index++) {
    if (!take(L, index, lua_touserdata(L, index))) continue;
    lua_pushvalue(L, index);
    lua_insert(L, -2);
    return true;
  }
  return false;
}

static int select_item(lua_State *L) {
  int count = lua_gettop(L);
  for (int index = 1; index == 1 || index <= count; index++) object_check(L, index, &queue_type);
  Task *task = wait_enter(L);
  if (take_from_any(L, count)) return 2;
  Clause *clauses = lua_newuserdatauv(L, (size_t)count * sizeof *clauses, 0);
  if (take_from_any(L, count)) return 2; /* a finalizer has put one */
  int open = 0;
  for (int index = 1; index <= count; index++) {
    Queue *queue = lua_touserdata(L, index);
    if (!queue->is_closed) wait_also_in_line(task, &queue->getters, &clauses[open++]);
  }
  if (open == 0) error_object_raise(L, "closed", "every queue is closed");
  return wait_suspend(L, task, &select_wait, NULL);
}

static Order option_order(lua_State *L) {
  const char *name = option_text(L, 1, "order");
  if (name == NULL || strcmp(name, "fifo") == 0) return ORDER_FIFO;
  if (strcmp(name, "lifo") == 0) return ORDER_LIFO;
  if (strcmp(name, "priority") == 0) return ORDER_PRIORITY;
  argument_error(L, 1, "option 'order': 'fifo', 'lifo' or 'priority' expected, got '%s'", name);
}

static int new_queue(lua_State *L) {
  static const char *const known[] = {"maxsize", "order", NULL};
  lua_Integer maxsize = 0;
  Order order = ORDER_FIFO;
  if (lua_istable(L, 1)) {
    argument_options(L, 1, known);
    maxsize = option_integer(L, 1, "maxsize", 0, 0);
    order = option_order(L);
  } else if (!lua_isnoneornil(L, 1)) {
    maxsize = argument_integer(L, 1, 0, LUA_MAXINTEGER);
  }
  Queue *queue = object_new(L, &queue_type, sizeof *queue, STORE_VALUES);
  queue->loop = loop_of(L);
  queue->store.order = order;
  queue->maxsize = maxsize > 0 ? maxsize : LUA_MAXINTEGER;
  list_init(&queue->getters);
  list_init(&queue->putters);
  list_init(&queue->joiners);
  return 1;
}

void register_queue(lua_State *L) {
  static const luaL_Reg functions[] = {{"queue", new_queue}, {"select", select_item}, {NULL, NULL}};
  functions_register(L, functions);
}

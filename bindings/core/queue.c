/* lull.queue. An item goes straight to a task that waits for one, and a task that
 * waits to put has its item taken from it, so getters wait only on an empty queue, putters only on
 * a full one, and no newcomer can overtake either. */
#include "bindings/core/queue.h"

#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/core/choice.h"
#include "bindings/core/object.h"
#include "bindings/core/object_name.h"
#include "bindings/core/openers.h"
#include "bindings/core/store.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/base/weak_table.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/wait.h"

/* User values, after those of the store. The consumers are the tasks that have asked for an item.
 */
enum {
  QUEUE_NAME = STORE_VALUES + 1,
  QUEUE_CONSUMERS,       /* as weak keys */
  QUEUE_NEWEST_CONSUMER, /* kept, so that it is known to have failed even if nobody holds it */
  QUEUE_VALUES = QUEUE_NEWEST_CONSUMER
};

typedef struct Queue {
  const ObjectType *type;
  Loop *loop;
  Store store;
  lua_Integer maxsize;
  lua_Integer unfinished; /* items put, for which task_done has not been called */
  List getters, putters, joiners;
  bool is_closed;
  uint32_t number; /* see Task.last_source */
  /* Numbers of tasks: the last that had been spawned when the newest consumer came; and the last
   * whose failure no longer matters, because a successor has been spawned since. */
  uint32_t last_spawned, last_replaced;
  ObjectName name;
} Queue;

enum { OUTCOME_SERVED, OUTCOME_CLOSED };

/* The stack of `put`. In a select, the same three values lie further up. */
enum { QUEUE = 1, ITEM, PRIORITY };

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

static void describe(const Clause *clause, WaitFacts *facts) {
  const Queue *queue = clause->subject;
  *facts = (WaitFacts){.name = &queue->name, .key = queue};
}

/* Whether some code has caught the failure of the task on top, and so may start another. */
static bool is_handled(lua_State *L, const Task *task) {
  lua_getiuservalue(L, -1, TASK_CONTENT);
  bool was_printed = failure_was_printed(L, -1);
  lua_pop(L, 1);
  return task->awaited && !was_printed;
}

/* The newest consumer that has failed; or NULL if one other than `waiter` is left, or may be
 * restarted. The queue is on top of the stack. */
static const Task *find_dead_consumer(lua_State *L, const Queue *queue, const Task *waiter) {
  lua_getiuservalue(L, -1, QUEUE_CONSUMERS);
  const Task *dead = NULL;
  for (lua_pushnil(L); lua_next(L, -2);) {
    lua_pop(L, 1);
    const Task *consumer = lua_touserdata(L, -1);
    if (!task_has_ended(consumer) && consumer != waiter) return NULL;
    if (consumer->state != TASK_FAILED || consumer->number <= queue->last_replaced) continue;
    if (is_handled(L, consumer)) return NULL;
    if (dead == NULL || consumer->number > dead->number) dead = consumer;
  }
  return dead;
}

/* For a wait that only a consumer can end. */
static void describe_for_consumers(const Clause *clause, WaitFacts *facts) {
  lua_State *L = loop_scratch(clause->task->loop), *theirs = clause->task->active;
  int top = lua_gettop(L);
  describe(clause, facts);
  if (clause->task->state != TASK_WAITING || !lua_checkstack(L, LUA_MINSTACK)) return;
  lua_pushvalue(theirs, wait_index_for_waker(clause));
  lua_xmove(theirs, L, 1);
  facts->culprit = find_dead_consumer(L, clause->subject, clause->task);
  lua_settop(L, top);
  if (facts->culprit == NULL) return;
  facts->obstacle = "every task that took from the queue has ended";
  facts->key = NULL;
}

static const WaitKind put_wait = {.name = "room in a queue",
                                  .hands_over = true,
                                  .finish = finish_put,
                                  .describe = describe_for_consumers};
static const WaitKind get_wait = {
    .name = "an item from a queue", .hands_over = true, .finish = finish_get, .describe = describe};
static const WaitKind items_wait = {.name = "an item from a queue",
                                    .hands_over = true,
                                    .finish = finish_next_item,
                                    .describe = describe};
static const WaitKind join_wait = {
    .name = "the items of a queue to be done",
    .describe = describe_for_consumers,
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

/* Offers the item of the put whose three values begin at `index`. False if the queue is full. */
static bool offer(lua_State *L, int index, Queue *queue) {
  Store *store = &queue->store;
  while (store->count == store->capacity && store->count < queue->maxsize)
    store_grow(L, index, store);
  if (queue->is_closed) raise_closed(L);
  if (store->count == queue->maxsize) return false;
  queue->unfinished++;
  Clause *getter = wait_first(&queue->getters);
  if (getter != NULL) {
    lua_pushvalue(L, index + 1);
    lua_xmove(L, getter->task->active, 1);
    wait_wake(getter, OUTCOME_SERVED);
  } else {
    int slot = store_open_slot(L, index, store, priority_at(L, index + 2, queue));
    lua_pushvalue(L, index + 1);
    lua_rawseti(L, -2, slot);
  }
  return true;
}

static int method_put(lua_State *L) {
  Queue *queue = check_put(L);
  Task *task = wait_enter_on(L, queue->loop);
  if (offer(L, QUEUE, queue)) return 0;
  lua_settop(L, PRIORITY);
  return wait_on(L, task, &queue->putters, &put_wait, queue);
}

static int method_try_put(lua_State *L) {
  lua_pushboolean(L, offer(L, QUEUE, check_put(L)));
  return 1;
}

/* Moves the item of a waiting putter from its stack into the queue at `index`. */
static void admit(lua_State *L, int index, Queue *queue, Clause *putter) {
  lua_State *theirs = putter->task->active;
  int item = wait_index_for_waker(putter) + 1;
  int slot = store_open_slot(L, index, &queue->store, priority_at(theirs, item + 1, queue));
  lua_pushvalue(theirs, item);
  lua_xmove(theirs, L, 1);
  lua_rawseti(L, -2, slot);
  lua_pop(L, 1);
  queue->unfinished++;
  wait_wake(putter, OUTCOME_SERVED);
}

/* It runs no finalizer, as the table was made with the queue. */
static void add_consumer(lua_State *L, int index, Queue *queue, Task *task) {
  lua_getiuservalue(L, index, QUEUE_NEWEST_CONSUMER);
  const Task *former = lua_touserdata(L, -1);
  if (former != NULL && task_has_ended(former) && task->number > queue->last_spawned)
    queue->last_replaced = queue->last_spawned;
  queue->last_spawned = (uint32_t)loop_count(queue->loop).spawned;
  lua_getiuservalue(L, index, QUEUE_CONSUMERS);
  task_push(L, task);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  task_push(L, task);
  lua_setiuservalue(L, index, QUEUE_NEWEST_CONSUMER);
  lua_pop(L, 2);
  task->last_source = queue->number;
}

/* Leaves on top the next item of the queue at `index`, if it has one. */
static bool take(lua_State *L, int index, Queue *queue) {
  Task *task = loop_current(queue->loop);
  if (task != NULL && task->last_source != queue->number) add_consumer(L, index, queue, task);
  if (queue->store.count == 0) return false;
  store_take(L, index, &queue->store);
  Clause *putter = wait_first(&queue->putters);
  if (putter != NULL) admit(L, index, queue, putter);
  return true;
}

static int method_get(lua_State *L) {
  Queue *queue = object_check(L, QUEUE, &queue_type);
  Task *task = wait_enter_on(L, queue->loop);
  if (take(L, QUEUE, queue)) return 1;
  if (queue->is_closed) raise_closed(L);
  return wait_on(L, task, &queue->getters, &get_wait, queue);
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
  return wait_on(L, task, &queue->getters, &items_wait, queue);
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
  return wait_on(L, task, &queue->joiners, &join_wait, queue);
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

static int select_get(lua_State *L, int index, Choice *choice) {
  Queue *queue = lua_touserdata(L, index);
  if (take(L, index, queue)) return 1;
  return queue->is_closed ? SELECT_NEVER : select_wait(choice, &queue->getters, &get_wait, queue);
}

/* Pushes the three values of a put from `{ queue, put = item }`, which a script may change later.
 */
static Queue *push_put(lua_State *L, int index) {
  if (lua_getmetatable(L, index)) argument_type_error(L, index, "plain table");
  lua_rawgeti(L, index, 1);
  lua_getfield(L, index, "put");
  Queue *queue = object_test(L, -2, &queue_type);
  int fields = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) fields++;
  if (queue == NULL || lua_isnil(L, -1) || fields != 2)
    argument_error(L, index, "lull.Queue expected, got table; to put, write { queue, put = item }");
  lua_pushnil(L);
  return queue;
}

static int select_put(lua_State *L, int index, Choice *choice) {
  Queue *queue = push_put(L, index);
  choice->clause.index = lua_gettop(L) - 2;
  bool may_allocate = queue->store.count < queue->maxsize;
  if (offer(L, choice->clause.index, queue)) return 0;
  return may_allocate ? SELECT_AGAIN : select_wait(choice, &queue->putters, &put_wait, queue);
}

SelectFunction *queue_check_select_put(lua_State *L, int index) {
  push_put(L, index);
  lua_pop(L, 3);
  return select_put;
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
const ObjectType queue_type = {
    .name = "lull.Queue", .methods = methods, .metamethods = metamethods, .select = select_get};

static Order option_order(lua_State *L) {
  const char *name = option_text(L, 1, "order");
  if (name == NULL || strcmp(name, "fifo") == 0) return ORDER_FIFO;
  if (strcmp(name, "lifo") == 0) return ORDER_LIFO;
  if (strcmp(name, "priority") == 0) return ORDER_PRIORITY;
  argument_error(L, 1, "option 'order': 'fifo', 'lifo' or 'priority' expected, got '%s'", name);
}

static int new_queue(lua_State *L) {
  static const char *const known[] = {"maxsize", "order", "name", NULL};
  lua_Integer maxsize = 0;
  Order order = ORDER_FIFO;
  if (lua_istable(L, 1)) {
    argument_options(L, 1, known);
    maxsize = option_integer(L, 1, "maxsize", 0, 0);
    order = option_order(L);
  } else if (!lua_isnoneornil(L, 1)) {
    maxsize = argument_integer(L, 1, 0, LUA_MAXINTEGER);
  }
  static atomic_uint count;
  lua_settop(L, 1);
  Queue *queue = object_new(L, &queue_type, sizeof *queue, QUEUE_VALUES);
  queue->number = atomic_fetch_add_explicit(&count, 1, memory_order_relaxed) + 1;
  queue->loop = loop_of(L);
  queue->store.order = order;
  queue->maxsize = maxsize > 0 ? maxsize : LUA_MAXINTEGER;
  list_init(&queue->getters);
  list_init(&queue->putters);
  list_init(&queue->joiners);
  object_set_name(L, 1, QUEUE_NAME, "queue", &queue->name);
  weak_table_push(L, "k");
  lua_setiuservalue(L, -2, QUEUE_CONSUMERS);
  return 1;
}

void register_queue(lua_State *L) {
  static const luaL_Reg functions[] = {{"queue", new_queue}, {NULL, NULL}};
  functions_register(L, functions);
}

/* lull.select: one wait, with a clause for each argument. */
#include "bindings/core/arguments.h"
#include "bindings/core/choice.h"
#include "bindings/core/openers.h"
#include "bindings/core/queue.h"
#include "runtime/base/error_object.h"

/* It lies on the stack, just above the arguments. */
typedef struct Selection {
  int count;
  Nanoseconds began; /* read when the first number is met, and negative until then */
  Choice choices[];
} Selection;

/* For any argument but a number. */
static SelectFunction *check_argument(lua_State *L, int index) {
  if (lua_istable(L, index)) return queue_check_select_put(L, index);
  const ObjectType *type = object_type_of(L, index);
  if (type == NULL || type->select == NULL)
    argument_error(L, index,
                   "lull.Queue expected, got %s; select also takes a Task, Future, Event, Stream, "
                   "Listener, Process, SignalWatcher, number or { queue, put = item }",
                   type != NULL ? type->name : luaL_typename(L, index));
  return type->select;
}

/* Returns the argument at `index`, and the `count` values on top. */
static int give(lua_State *L, int index, int count) {
  luaL_checkstack(L, 1, "too many values");
  lua_pushvalue(L, index);
  lua_insert(L, -count - 1);
  return count + 1;
}

static int look_at_number(lua_State *L, Selection *selection, int index, Nanoseconds *deadline) {
  Nanoseconds now = loop_now(loop_of(L));
  if (selection->began < 0) selection->began = now;
  Nanoseconds due = nanoseconds_add(selection->began, argument_duration(L, index));
  if (due < *deadline) *deadline = due;
  return due <= now ? 0 : SELECT_WAIT;
}

/* As the `select` of a type, for any argument. */
static int look_at(lua_State *L, Selection *selection, int index, Nanoseconds *deadline) {
  Choice *choice = &selection->choices[index - 1];
  *choice = (Choice){.clause.index = index};
  if (lua_type(L, index) == LUA_TNUMBER) return look_at_number(L, selection, index, deadline);
  luaL_checkstack(L, LUA_MINSTACK, "too many arguments");
  return check_argument(L, index)(L, index, choice);
}

static int finish(lua_State *L, Task *task);

static const WaitKind any_wait = {.name = "the first of several things",
                                  .shows_clauses = true,
                                  .hands_over = true,
                                  .finish = finish};
static const WaitKind queues_wait = {
    .name = "an item from any of several queues", .hands_over = true, .finish = finish};

static int suspend(lua_State *L, Task *task, Selection *selection, Nanoseconds deadline) {
  bool only_gets = true;
  for (int index = 1; index <= selection->count; index++) {
    Choice *choice = &selection->choices[index - 1];
    if (choice->queue != NULL) wait_add(task, choice->queue, &choice->clause);
    only_gets = only_gets && object_test(L, index, &queue_type) != NULL;
  }
  wait_until(L, task, deadline);
  return wait_suspend(L, task, only_gets ? &queues_wait : &any_wait, selection);
}

static int look_at_all(lua_State *L, Task *task, Selection *selection) {
  lua_settop(L, selection->count + 1);
  Nanoseconds deadline = NEVER;
  int closed = 0;
  for (int index = 1; index <= selection->count; index++) {
    int result = look_at(L, selection, index, &deadline);
    if (result >= 0) return give(L, index, result);
    if (result == SELECT_AGAIN) return wait_for_turn(L, task, &any_wait, selection);
    closed += result == SELECT_NEVER;
  }
  if (closed == selection->count) error_object_raise(L, "closed", "every queue is closed");
  return suspend(L, task, selection, deadline);
}

/* An argument that was handed something has taken effect, so it is returned even to a task that has
 * been cancelled since. */
static int finish(lua_State *L, Task *task) {
  Selection *selection = task->wait.own.subject;
  Clause *fired = task->wait.fired;
  bool delivers = fired != &task->wait.own && fired->kind->finish != NULL;
  const Choice *choice = fired != &task->wait.own ? CONTAINER_OF(fired, Choice, clause) : NULL;
  if (choice != NULL && choice->pass_on != NULL) choice->pass_on(fired->subject);
  if (task_is_cancelled(task) && !(delivers && fired->kind->hands_over))
    wait_raise_cancellation(L, task);
  if (!delivers) return look_at_all(L, task, selection);
  int index = (int)(CONTAINER_OF(fired, Choice, clause) - selection->choices) + 1;
  luaL_checkstack(L, LUA_MINSTACK, "too many arguments");
  return give(L, index, fired->kind->finish(L, task));
}

static int select_first(lua_State *L) {
  int count = lua_gettop(L);
  for (int index = 1; index == 1 || index <= count; index++) {
    if (lua_type(L, index) == LUA_TNUMBER)
      argument_number(L, index);
    else
      check_argument(L, index);
  }
  Task *task = wait_enter(L);
  Selection *selection =
      lua_newuserdatauv(L, sizeof *selection + (size_t)count * sizeof(Choice), 0);
  *selection = (Selection){.count = count, .began = -1};
  return look_at_all(L, task, selection);
}

void register_select(lua_State *L) {
  static const luaL_Reg functions[] = {{"select", select_first}, {NULL, NULL}};
  functions_register(L, functions);
}

#include "runtime/work/operation.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/traceback.h"

static void deliver(Message *message) {
  Operation *operation = CONTAINER_OF(message, Operation, completion);
  operation->is_running = false;
  wait_wake_all(&operation->waiters, 0);
  if (operation->kind->completed != NULL) operation->kind->completed(operation);
  operation_release(operation);
}

void *operation_new(Loop *loop, const OperationKind *kind, size_t size) {
  Operation *operation = malloc(size); /* calloc would skip the allocator's cache */
  if (operation == NULL) return NULL;
  *operation = (Operation){.kind = kind,
                           .references = 1,
                           .inbox = inbox_retain(loop_inbox(loop)),
                           .completion.deliver = deliver};
  memset(operation + 1, 0, size - sizeof *operation);
  list_init(&operation->waiters);
  return operation;
}

void operation_retain(Operation *operation) { atomic_fetch_add(&operation->references, 1); }

void operation_release(Operation *operation) {
  if (atomic_fetch_sub(&operation->references, 1) > 1) return;
  if (operation->kind->release != NULL) operation->kind->release(operation);
  inbox_release(operation->inbox);
  free(operation);
}

void operation_start(Operation *operation) {
  operation->is_running = true;
  operation_retain(operation);
}

void operation_complete(Operation *operation) {
  if (!inbox_post(operation->inbox, &operation->completion)) operation_release(operation);
}

void operation_take_back(Operation *operation) {
  operation->is_running = false;
  operation_release(operation);
}

void operation_cancel(Operation *operation) {
  if (!operation->is_running || atomic_exchange(&operation->is_cancelled, true)) return;
  if (operation->kind->cancel != NULL) operation->kind->cancel(operation);
}

/* Operations that tasks own. Each observes the end of its task. It is also in a list of its Lua
 * state, since a state that is closed in the middle of a run has tasks that never end. */

static void disown(Operation *operation) {
  list_remove(&operation->task_end.link);
  list_remove(&operation->owned);
  operation_cancel(operation);
  operation_release(operation);
}

static bool on_task_end(Clause *clause) {
  disown(clause->subject);
  return false;
}

static const WaitKind task_end_kind = {.observe = on_task_end};

static int disown_all(lua_State *L) {
  List *owned = lua_touserdata(L, 1);
  for (Link *link = owned->next, *next; link != owned; link = next) {
    next = link->next;
    Operation *operation = CONTAINER_OF(link, Operation, owned);
    const Clause *waiter = wait_first(&operation->waiters);
    if (waiter != NULL)
      wait_cancel(waiter->task);
    else
      disown(operation);
  }
  return 0;
}

static List *owned_operations(lua_State *L) {
  static const char key = 0;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &key);
  List *owned = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (owned != NULL) return owned;
  owned = lua_newuserdatauv(L, sizeof *owned, 0);
  list_init(owned);
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, disown_all);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
  return owned;
}

/* The observer goes to the front of the task's awaiters, where the next call finds it. */
void *operation_for_task(lua_State *L, Task *task, const OperationKind *kind, size_t size) {
  List *owned = owned_operations(L);
  const Clause *first = wait_first(&task->awaiters);
  if (first != NULL && first->kind == &task_end_kind) disown(first->subject);
  Operation *operation = operation_new(task->loop, kind, size);
  if (operation == NULL) raise_out_of_memory(L);
  wait_observe(task->awaiters.next, &operation->task_end, &task_end_kind, operation);
  list_append(owned, &operation->owned);
  return operation;
}

int operation_wait(lua_State *L, Task *task, Operation *operation) {
  return wait_on(L, task, &operation->waiters, &operation->kind->wait, operation);
}

int operation_finish_wait(lua_State *L, Task *task) {
  Operation *operation = wait_subject(task);
  int count = operation->kind->finish != NULL ? operation->kind->finish(L, operation) : 0;
  disown(operation);
  return count;
}

void operation_undo_wait(Clause *clause) { disown(clause->subject); }

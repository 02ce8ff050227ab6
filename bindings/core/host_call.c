/* lull_wait and lull_complete: a wait that the host's own C code ends. */
#include <lauxlib.h>
#include <stdlib.h>

#include "bindings/lull.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/wait.h"

/* The task and the host's work each hold a reference, and either may let go first. */
struct lull_Call {
  Message completion;
  Inbox *inbox;
  const lull_Operation *operation;
  void *data;
  List waiters;
  atomic_int references;
};

/* Holds the task's reference. The host's callbacks have the function's stack to themselves, and may
 * raise, so the ticket lies in the registry under its task until the task's next call or its end.
 */
typedef struct Ticket {
  Clause task_end;
  Task *task;
  lull_Call *call;
  bool has_started;
} Ticket;

static void destroy(lull_Call *call) {
  inbox_release(call->inbox);
  free(call);
}

static void release(lull_Call *call) {
  if (atomic_fetch_sub(&call->references, 1) > 1) return;
  if (call->operation->release != NULL) call->operation->release(call->data);
  destroy(call);
}

static void deliver(Message *message) {
  lull_Call *call = CONTAINER_OF(message, lull_Call, completion);
  wait_wake_all(&call->waiters, 0);
  release(call);
}

void lull_complete(lull_Call *call) {
  if (!inbox_post(call->inbox, &call->completion)) release(call);
}

static void surrender(Ticket *ticket) {
  if (ticket->call != NULL) (ticket->has_started ? release : destroy)(ticket->call);
  ticket->call = NULL;
}

static bool on_task_end(Clause *clause) {
  Ticket *ticket = clause->subject;
  lua_State *L = loop_scratch(ticket->task->loop);
  surrender(ticket);
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, ticket->task);
  return false;
}

/* For a state that is closed while the task waits. */
static int finalize(lua_State *L) {
  Ticket *ticket = lua_touserdata(L, 1);
  if (ticket->call != NULL && wait_first(&ticket->call->waiters) != NULL)
    wait_interrupt(ticket->task);
  surrender(ticket);
  return 0;
}

static Ticket *new_ticket(lua_State *L, Task *task) {
  Ticket *ticket = lua_newuserdatauv(L, sizeof *ticket, 0);
  *ticket = (Ticket){.task = task};
  if (luaL_newmetatable(L, "lull.Ticket")) {
    lua_pushcfunction(L, finalize);
    lua_setfield(L, -2, "__gc");
  }
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, task);
  static const WaitKind kind = {.observe = on_task_end};
  wait_observe(&task->awaiters, &ticket->task_end, &kind, ticket);
  return ticket;
}

static Ticket *empty_ticket(lua_State *L, Task *task) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, task);
  Ticket *ticket = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (ticket == NULL) return new_ticket(L, task);
  surrender(ticket);
  ticket->has_started = false;
  return ticket;
}

static int finish(lua_State *L, Task *task) {
  Ticket *ticket = wait_subject(task);
  const lull_Call *call = ticket->call;
  int count = call->operation->finish != NULL ? call->operation->finish(L, call->data) : 0;
  surrender(ticket);
  return count;
}

static void undo(Clause *clause) {
  Ticket *ticket = clause->subject;
  const lull_Call *call = ticket->call;
  if (call->operation->cancel != NULL) call->operation->cancel(call->data);
  surrender(ticket);
}

int lull_wait(lua_State *L, const lull_Operation *operation) {
  static const WaitKind kind = {.name = "a call into the host",
                                .source = SOURCE_WORK,
                                .hands_over = true,
                                .finish = finish,
                                .undo = undo};
  Loop *loop = loop_find(L);
  if (loop == NULL) raise_misuse(L, "'%s' needs lull, which is not open", operation->name);
  if (!wait_is_possible(L, loop)) wait_refuse(L, loop, operation->name);
  Task *task = wait_enter_checked(L, loop_current(loop));
  Ticket *ticket = empty_ticket(L, task);
  lull_Call *call = ticket->call = malloc(sizeof *call);
  if (call == NULL) raise_out_of_memory(L);
  *call = (lull_Call){.completion.deliver = deliver,
                      .inbox = inbox_retain(loop_inbox(loop)),
                      .operation = operation,
                      .references = 2};
  list_init(&call->waiters);
  call->data = operation->start(L, call);
  ticket->has_started = true;
  return wait_on(L, task, &call->waiters, &kind, ticket);
}

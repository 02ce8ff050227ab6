#include "runtime/scheduler/wait.h"

#include <lauxlib.h>

#include "runtime/base/traceback.h"
#include "runtime/diagnostics/recorder.h"
#include "runtime/scheduler/ready.h"

/* Room for the parking mark, and for what a waker pushes. */
#define SPARE_SLOTS 4

static void on_deadline(Timer *timer) {
  wait_wake(CONTAINER_OF(timer, Task, wait.timer), OUTCOME_DEADLINE);
}

void wait_init(Task *task) {
  task->wait.clause.task = task;
  list_init(&task->wait.clause.link);
  task->wait.timer.expire = on_deadline;
  task->wait.since = task->loop->turn_time;
}

void wait_also_in_line(Task *task, List *line, Clause *clause) {
  clause->task = task;
  clause->next = task->wait.clause.next;
  task->wait.clause.next = clause;
  list_append(line, &clause->link);
}

static void withdraw(Task *task) {
  list_remove(&task->wait.clause.link);
  for (Clause *clause = task->wait.clause.next; clause != NULL; clause = clause->next)
    list_remove(&clause->link);
  task->wait.clause.next = NULL;
  if (timer_is_running(&task->wait.timer)) timers_stop(&task->loop->timers, &task->wait.timer);
}

void wait_until(lua_State *L, Task *task, Nanoseconds deadline) {
  if (deadline == NEVER || timers_start(&task->loop->timers, &task->wait.timer, deadline)) return;
  withdraw(task);
  raise_out_of_memory(L);
}

void wait_wake(Task *task, int outcome) {
  if (task->loop->recorder != NULL) recorder_task_woken(task);
  withdraw(task);
  task->loop->waiting[task->wait.kind->source]--;
  task->outcome = (signed char)outcome;
  task->state = TASK_READY;
  ready_append(task);
}

void wait_wake_all(List *line, int outcome) {
  for (Task *task; (task = wait_first(line)) != NULL;) wait_wake(task, outcome);
}

static bool stands_in_a_line(const Task *task) {
  const Clause *clause = &task->wait.clause;
  while (clause != NULL && list_is_empty(&clause->link)) clause = clause->next;
  return clause != NULL;
}

void wait_dismiss_all(List *line, int outcome) {
  for (Task *task; (task = wait_first(line)) != NULL;) {
    list_remove(line->next);
    if (!stands_in_a_line(task)) wait_wake(task, outcome);
  }
}

void wait_interrupt(Task *task) {
  if (task->state != TASK_WAITING || task->wait.kind->uninterruptible) return;
  wait_wake(task, OUTCOME_CANCELLED);
  if (task->wait.kind->undo != NULL) task->wait.kind->undo(task);
}

static bool must_raise(const Task *task) {
  const WaitKind *kind = task->wait.kind;
  return task->outcome == OUTCOME_CANCELLED ||
         (task_is_cancelled(task) && !kind->hands_over && !kind->uninterruptible);
}

static int on_resume(lua_State *L, int status, lua_KContext context) {
  (void)status;
  Task *task = (Task *)context;
  if (task->loop->current != task) /* not by the loop, but by Lua's own coroutine.resume */
    return lua_yieldk(L, 0, context, on_resume);
  if (must_raise(task)) wait_raise_cancellation(L, task);
  return task->wait.kind->finish != NULL ? task->wait.kind->finish(L, task) : 0;
}

static void begin(lua_State *L, Task *task, const WaitKind *kind, void *subject) {
  if (lua_gettop(L) > LUA_MINSTACK - SPARE_SLOTS && !lua_checkstack(L, SPARE_SLOTS)) {
    withdraw(task);
    raise_out_of_memory(L);
  }
  task->wait.kind = kind;
  task->wait.subject = subject;
  task->wait.since = task->loop->turn_time;
}

int wait_suspend(lua_State *L, Task *task, const WaitKind *kind, void *subject) {
  begin(L, task, kind, subject);
  task->state = TASK_WAITING;
  task->loop->waiting[kind->source]++;
  if (task_is_cancelled(task)) wait_interrupt(task);
  return lua_yieldk(L, 0, (lua_KContext)task, on_resume);
}

int wait_for_turn(lua_State *L, Task *task, const WaitKind *kind, void *subject) {
  begin(L, task, kind, subject);
  task->state = TASK_READY;
  task->outcome = 0;
  ready_append(task);
  return lua_yieldk(L, 0, (lua_KContext)task, on_resume);
}

static int start_again(lua_State *L, Task *task) {
  (void)task;
  lua_Debug frame;
  lua_getstack(L, 0, &frame);
  lua_getinfo(L, "f", &frame);
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  return function(L);
}

void wait_give_way(lua_State *L, Task *task) {
  static const WaitKind turn = {.name = "its turn", .finish = start_again};
  wait_for_turn(L, task, &turn, NULL);
  __builtin_unreachable();
}

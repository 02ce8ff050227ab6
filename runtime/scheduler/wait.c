#include "runtime/scheduler/wait.h"

#include <lauxlib.h>

#include "runtime/base/traceback.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/ready.h"

/* Room for the resume guard, and for what a waker pushes. */
#define SPARE_SLOTS 4

/* Only this thread writes the counts, so they need no atomic addition. */
static void count_clause(Loop *loop, const Clause *clause, int change) {
  atomic_size_t *count = &loop->waiting[clause->kind->source];
  size_t before = atomic_load_explicit(count, memory_order_relaxed);
  atomic_store_explicit(count, before + (size_t)change, memory_order_relaxed);
}

void wait_add(Task *task, List *queue, Clause *clause) {
  clause->task = task;
  clause->next = task->wait.own.next;
  task->wait.own.next = clause;
  count_clause(task->loop, clause, 1);
  list_append(queue, &clause->link);
}

void wait_observe(List *queue, Clause *clause, const WaitKind *kind, void *subject) {
  *clause = (Clause){.kind = kind, .subject = subject};
  list_append(queue, &clause->link);
}

/* Withdraws the deadline, and the clauses from `first` on. All have left their queues before the
 * first is undone, since an undo may wake a queue. */
static void withdraw(Task *task, Clause *first, const Clause *fired) {
  if (timer_is_running(&task->wait.timer)) timers_stop(&task->loop->timers, &task->wait.timer);
  for (Clause *clause = first; clause != NULL; clause = clause->next) {
    list_remove(&clause->link);
    count_clause(task->loop, clause, -1);
  }
  for (Clause *clause = first; clause != NULL; clause = clause->next)
    if (clause != fired && clause->kind->undo != NULL) clause->kind->undo(clause);
  task->wait.own.next = NULL;
}

static _Noreturn void give_up(lua_State *L, Task *task) {
  withdraw(task, task->wait.own.next, NULL);
  raise_out_of_memory(L);
}

void wait_until(lua_State *L, Task *task, Nanoseconds deadline) {
  if (deadline != NEVER && !timers_start(&task->loop->timers, &task->wait.timer, deadline))
    give_up(L, task);
}

/* `fired` is NULL if no clause has. */
static void wake(Task *task, Clause *fired, int outcome) {
  instruments_announce(task->loop, EVENT_WOKEN, task);
  task->wait.fired = fired != NULL ? fired : &task->wait.own;
  task->outcome = (signed char)outcome;
  task->state = TASK_READY;
  ready_append(task);
  withdraw(task, &task->wait.own, fired);
}

static void on_deadline(Timer *timer) {
  wake(CONTAINER_OF(timer, Task, wait.timer), NULL, OUTCOME_DEADLINE);
}

void wait_limit(Task *task, Nanoseconds deadline) {
  Timer *timer = &task->wait.timer;
  if (!timers_start(&task->loop->timers, timer, deadline)) on_deadline(timer);
}

void wait_init(Task *task) {
  task->wait.own.task = task;
  task->wait.own.index = 1;
  list_init(&task->wait.own.link);
  task->wait.timer.expire = on_deadline;
  task->wait.since = task->loop->turn_time;
}

void wait_wake(Clause *clause, int outcome) { wake(clause->task, clause, outcome); }

bool wait_wake_all(List *queue, int outcome) {
  bool is_seen = false;
  for (Clause *clause; (clause = wait_first(queue)) != NULL;) {
    if (clause->task != NULL) {
      wait_wake(clause, outcome);
      is_seen = true;
    } else {
      list_remove(&clause->link);
      is_seen |= clause->kind->observe(clause);
    }
  }
  return is_seen;
}

static bool has_more_to_wait_for(const Task *task) {
  if (timer_is_running(&task->wait.timer)) return true;
  const Clause *clause = &task->wait.own;
  while (clause != NULL && list_is_empty(&clause->link)) clause = clause->next;
  return clause != NULL;
}

void wait_dismiss_all(List *queue, int outcome) {
  for (Clause *clause; (clause = wait_first(queue)) != NULL;) {
    list_remove(&clause->link);
    if (!has_more_to_wait_for(clause->task)) wait_wake(clause, outcome);
  }
}

void wait_cancel(Task *task) { wake(task, NULL, OUTCOME_CANCELLED); }

void wait_interrupt(Task *task) {
  if (task->state == TASK_WAITING && !task->wait.own.kind->uninterruptible) wait_cancel(task);
}

static bool must_raise(const Task *task) {
  const WaitKind *kind = task->wait.own.kind;
  return task->outcome == OUTCOME_CANCELLED ||
         (task_is_cancelled(task) && !kind->hands_over && !kind->uninterruptible);
}

static int on_resume(lua_State *L, int status, lua_KContext context) {
  (void)status;
  Task *task = (Task *)context;
  if (task->loop->current != task) /* not by the loop, but by Lua's own coroutine.resume */
    return lua_yieldk(L, 0, context, on_resume);
  if (must_raise(task)) wait_raise_on_resume(L, task);
  return task->wait.own.kind->finish != NULL ? task->wait.own.kind->finish(L, task) : 0;
}

static void begin(lua_State *L, Task *task, const WaitKind *kind, void *subject) {
  if (lua_gettop(L) > LUA_MINSTACK - SPARE_SLOTS && !lua_checkstack(L, SPARE_SLOTS))
    give_up(L, task);
  task->wait.own.kind = kind;
  task->wait.own.subject = subject;
  task->wait.own.finding = FINDING_NONE;
  task->wait.since = task->loop->turn_time;
}

static int suspend(lua_State *L, Task *task) {
  task->state = TASK_WAITING;
  count_clause(task->loop, &task->wait.own, 1);
  if (task_is_cancelled(task)) wait_interrupt(task);
  return lua_yieldk(L, 0, (lua_KContext)task, on_resume);
}

int wait_on(lua_State *L, Task *task, List *queue, const WaitKind *kind, void *subject) {
  begin(L, task, kind, subject);
  list_append(queue, &task->wait.own.link);
  return suspend(L, task);
}

int wait_suspend(lua_State *L, Task *task, const WaitKind *kind, void *subject) {
  begin(L, task, kind, subject);
  return suspend(L, task);
}

int wait_for_turn(lua_State *L, Task *task, const WaitKind *kind, void *subject) {
  begin(L, task, kind, subject);
  task->state = TASK_READY;
  task->wait.fired = &task->wait.own;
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

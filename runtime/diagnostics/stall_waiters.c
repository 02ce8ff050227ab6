#include "runtime/diagnostics/stall_waiters.h"

#include <poll.h>
#include <stdio.h>

#include "runtime/base/text.h"
#include "runtime/diagnostics/watchdog.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/task.h"

#define MOST_NAMED 3

#define APPEND(names, ...) text_append((names)->text, sizeof((names)->text), __VA_ARGS__)

/* Finding them. */

static bool is_ready(int descriptor, unsigned events) {
  return poll(&(struct pollfd){.fd = descriptor, .events = (short)events}, 1, 0) > 0;
}

/* An alarm that has rung looks like ready I/O, so it is silenced. If the step ends at that very
 * moment, the ring may have been a new one, and the loop is woken in its place. */
static bool has_ready_io(Loop *loop, uint64_t step) {
  if (!is_ready(uv_backend_fd(loop->uv), POLLIN)) return false;
  if (alarm_silence(&loop->alarm) && watchdog_step(loop) != step) inbox_wake_loop(loop->inbox);
  return is_ready(uv_backend_fd(loop->uv), POLLIN);
}

/* libuv's descriptor tells nothing between steps, where the loop is about to take in the I/O; nor
 * without a poll, when the wake-up for a message that was delivered long ago may still stand. */
int waiters_find(Loop *loop, Nanoseconds time, bool was_polled) {
  int waiters = loop_has_ready_task(loop) ? WAITER_READY : 0;
  if (loop->timers.earliest < time) waiters |= WAITER_TIMER;
  if (!loop_awaits_io(loop)) return waiters;
  if (inbox_has_messages(loop->inbox)) return waiters | WAITER_JOB;
  uint64_t step = watchdog_step(loop);
  return was_polled && step != 0 && has_ready_io(loop, step) ? waiters | WAITER_IO : waiters;
}

/* libuv hands a new watch to the kernel only when it next polls. Until then its own descriptor does
 * not show that watch's events, and only the watch's fields tell which they are. */
static void check_new_watch(uv_handle_t *handle, void *found) {
  if (handle->type != UV_POLL || !uv_is_active(handle) || !uv_has_ref(handle)) return;
  const uv__io_t *watch = &((uv_poll_t *)handle)->io_watcher;
  if (watch->pevents != watch->events && is_ready(watch->fd, watch->pevents)) *(bool *)found = true;
}

int waiters_find_all(Loop *loop, Nanoseconds time) {
  int waiters = waiters_find(loop, time, uv_loop_alive(loop->uv));
  if (waiters & (WAITER_IO | WAITER_JOB) || !loop_awaits_io(loop)) return waiters;
  bool found = false;
  uv_walk(loop->uv, check_new_watch, &found);
  return found ? waiters | WAITER_IO : waiters;
}

/* Naming them. */

static void add_kinds(WaiterNames *names, int waiters) {
  static const char *const kinds[] = {"a task that is ready to run", "an overdue timer",
                                      "I/O that is ready", "a job that has finished"};
  for (size_t bit = 0; bit < sizeof kinds / sizeof *kinds; bit++)
    if (waiters & 1 << bit) APPEND(names, "%s%s", *names->text != '\0' ? ", " : "", kinds[bit]);
}

WaiterNames waiters_describe(int waiters) {
  WaiterNames names = {""};
  add_kinds(&names, waiters);
  return names;
}

static int push_name(lua_State *L) {
  task_push(L, lua_touserdata(L, 1));
  task_push_name(L, lua_gettop(L));
  return 1;
}

/* Not on the running coroutine, where a call from a hook makes Lua repeat a line event. */
static void copy_name(char *name, size_t size, const Task *task) {
  lua_State *L = task->loop->scratch;
  (void)snprintf(name, size, "?");
  if (!lua_checkstack(L, 2)) return;
  lua_pushcfunction(L, push_name);
  lua_pushlightuserdata(L, (void *)task);
  if (lua_pcall(L, 1, 1, 0) == LUA_OK) (void)snprintf(name, size, "%s", lua_tostring(L, -1));
  lua_pop(L, 1);
}

void stall_sample_name_task(StallSample *sample, const Task *task) {
  copy_name(sample->task, sizeof sample->task, task);
}

/* The tasks are listed before any is named, since a finalizer could change the queues. */
typedef struct WaiterList {
  size_t count;
  const Task *tasks[MOST_NAMED];
  const char *states[MOST_NAMED];
} WaiterList;

static void add_task(WaiterList *list, const Task *task, const char *state) {
  if (list->count < MOST_NAMED) {
    list->tasks[list->count] = task;
    list->states[list->count] = state;
  }
  list->count++;
}

static void add_overdue(WaiterList *list, Loop *loop, Nanoseconds time) {
  Scope *top = &loop->root->block.scope;
  for (Scope *scope = top; scope != NULL; scope = scope_walk(scope, top, true)) {
    if (scope->kind == SCOPE_TASK &&
        timers_deadline_of(&loop->timers, &scope->task->wait.timer) < time)
      add_task(list, scope->task, "timer overdue");
    if (scope->kind == SCOPE_TIMEOUT &&
        timers_deadline_of(&loop->timers, &CONTAINER_OF(scope, Block, scope)->timer) < time)
      add_task(list, scope->task, "timeout overdue");
  }
}

WaiterNames waiters_name(Loop *loop, const Task *culprit, int waiters, Nanoseconds time) {
  WaiterList list = {0};
  if (waiters & WAITER_READY)
    for (const Task *task = loop->first_ready; task != NULL; task = task->next_ready)
      if (task != culprit) add_task(&list, task, "ready to run");
  if (waiters & WAITER_TIMER && loop->root != NULL) add_overdue(&list, loop, time);
  WaiterNames names = {""};
  for (size_t index = 0; index < list.count && index < MOST_NAMED; index++) {
    char name[81];
    copy_name(name, sizeof name, list.tasks[index]);
    APPEND(&names, "%stask '%s' (%s)", index > 0 ? ", " : "", name, list.states[index]);
  }
  if (list.count > MOST_NAMED) APPEND(&names, " and %zu more", list.count - MOST_NAMED);
  add_kinds(&names, list.count == 0 ? waiters : waiters & (WAITER_IO | WAITER_JOB));
  return names;
}

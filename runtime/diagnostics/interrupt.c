#include "runtime/diagnostics/interrupt.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/base/traceback.h"
#include "runtime/diagnostics/dump.h"
#include "runtime/diagnostics/monitor.h"
#include "runtime/diagnostics/parts.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/wait.h"

/* From a signal to the interruption of Lua code. */
#define GRACE SECOND

/* What any step gets before it is interrupted, or interrupted again: it may be cleaning up. */
#define STEP_GRACE (250 * MILLISECOND)

#define WATCH_PERIOD (20 * MILLISECOND)

/* After a second signal, how long the loop's thread has to begin exiting, and to finish. */
#define ANSWER_TIME (100 * MILLISECOND)
#define EXIT_TIME SECOND

/* A task that has been given its cancellation this often is taken to be swallowing it. */
#define MOST_RAISES 8

/* Lua nests coroutines no deeper. */
#define MOST_NESTING 200

static int status_of(int signal) { return 128 + signal; }

/* A parent such as timeout(1) signals its child, and then the whole group that it leads. */
static bool is_echo(const Interrupt *interrupt, const siginfo_t *signal, Nanoseconds now) {
  return signal->si_signo == interrupt->exit_signal && signal->si_code == SI_USER &&
         signal->si_pid == getppid() && signal->si_pid == getpgrp() &&
         now - interrupt->exit_time < 50 * MILLISECOND;
}

/* Returns whether it counts as a second signal. */
static bool note_stop(Interrupt *interrupt, const siginfo_t *signal) {
  Nanoseconds now = clock_real(), first = 0;
  if (signal->si_signo == SIGINT && interrupt->has_foreground && interrupt->exit_time == 0)
    return !atomic_compare_exchange_strong(&interrupt->line_time, &first, now) &&
           now - first >= GRACE;
  if (!atomic_compare_exchange_strong(&interrupt->exit_time, &first, now))
    return !is_echo(interrupt, signal, now);
  interrupt->exit_signal = signal->si_signo;
  interrupt->listener.is_cleaning_up = true;
  return false;
}

static void on_signal(SignalListener *listener, const siginfo_t *signal) {
  Monitor *monitor = CONTAINER_OF(listener, Monitor, interrupt.listener);
  Interrupt *interrupt = &monitor->interrupt;
  int number = signal->si_signo;
  if (number == SIGUSR1)
    interrupt->wants_dump = interrupt->dump_needs_nudge = true;
  else if (note_stop(interrupt, signal) && atomic_exchange(&interrupt->second_signal, number) != 0)
    _exit(status_of(number)); /* a third: even the watchdog is stuck */
  monitor->loop->attention = true;
  inbox_wake_loop(monitor->loop->inbox);
  watchdog_wake(&monitor->watchdog);
}

int interrupt_start(Monitor *monitor) {
  SignalListener *listener = &monitor->interrupt.listener;
  listener->receive = on_signal;
  listener->is_default = true;
  sigemptyset(&listener->wanted);
  sigaddset(&listener->wanted, SIGINT);
  sigaddset(&listener->wanted, SIGTERM);
  sigaddset(&listener->wanted, SIGUSR1);
  return signals_listen(listener);
}

/* A signal that came after the last step still ends the process, but not before the loops of other
 * threads have cleaned up. */
void interrupt_stop(Monitor *monitor) {
  Interrupt *interrupt = &monitor->interrupt;
  signals_forget(&interrupt->listener);
  if (interrupt->exit_signal == 0) return;
  if (monitor->loop->exit_status < 0)
    monitor->loop->exit_status = status_of(interrupt->exit_signal);
  signals_await_cleanup();
}

void monitor_set_foreground(Loop *loop, Scope *scope) {
  loop->foreground = scope;
  loop->monitor->interrupt.has_foreground = scope != NULL;
  loop->monitor->interrupt.line_time = 0;
}

void monitor_set_last_resort(Loop *loop, ExitHook *hook) {
  if (loop->monitor != NULL) loop->monitor->interrupt.last_resort = hook;
}

static bool is_stopping(const Interrupt *interrupt) {
  return interrupt->exit_time != 0 || interrupt->line_time != 0;
}

static void act_on_notes(Monitor *monitor) {
  Interrupt *interrupt = &monitor->interrupt;
  Loop *loop = monitor->loop;
  if (interrupt->second_signal != 0) {
    interrupt->is_exiting = true;
    loop_exit(loop, status_of(interrupt->second_signal));
  }
  if (interrupt->wants_dump && atomic_exchange(&interrupt->wants_dump, false)) dump_print(loop);
  if (interrupt->exit_signal != 0) loop_request_exit(loop, status_of(interrupt->exit_signal));
  if (interrupt->line_time != 0 && loop->foreground != NULL) scope_cancel(loop->foreground);
}

/* Whether a signal's cancellation has reached the task, and the time for asking nicely is over. */
static bool is_overdue(const Monitor *monitor, const Task *task) {
  const Interrupt *interrupt = &monitor->interrupt;
  const Scope *cause = task->scope->cancelled_by;
  if (cause == NULL) return false;
  if (interrupt->line_time != 0 && cause == monitor->loop->foreground) return true;
  return cause->parent == NULL && interrupt->exit_time != 0 &&
         clock_real() - interrupt->exit_time >= GRACE;
}

/* At the prompt, only the end of a task that keeps holding the loop can give the prompt back. */
static bool holds_up_prompt(const Interrupt *interrupt) {
  return interrupt->line_time != 0 && clock_real() - interrupt->step_since >= GRACE;
}

bool interrupt_is_due(Monitor *monitor) {
  Task *task = monitor->loop->current;
  act_on_notes(monitor);
  if (task == NULL || monitor->interrupt.wanted_step != monitor_step(monitor)) return false;
  if (is_overdue(monitor, task)) return true;
  if (!holds_up_prompt(&monitor->interrupt)) return false;
  task_cancel(task);
  return task->scope->cancelled_by == &task->own_scope;
}

/* Whether the function that is returning gives `false, error` from C to the user, as pcall does. */
static bool has_caught(lua_State *L, lua_Debug *event) {
  lua_Debug caller;
  if (!lua_getinfo(L, "Sr", event) || *event->what != 'C' || event->ntransfer != 2) return false;
  if (lua_getlocal(L, event, event->ftransfer) == NULL) return false;
  bool failed = lua_isboolean(L, -1) && !lua_toboolean(L, -1);
  lua_pop(L, 1);
  return failed && traceback_is_users_level(L, 1, &caller);
}

/* A hook that raises the cancellation again wherever it is caught. `<close>` handlers are left
 * alone, which they would not be by one that raised at every instruction. */
static void chase(lua_State *L, lua_Debug *event) {
  Monitor *monitor = monitor_find(L);
  if (monitor == NULL || !is_stopping(&monitor->interrupt)) {
    lua_sethook(L, NULL, 0, 0);
    return;
  }
  Task *task = monitor->loop->current;
  if (task != NULL && task_is_cancelled(task) && has_caught(L, event))
    wait_raise_cancellation(L, task);
}

/* The catch may be in any coroutine on the way to the innermost. A function that resumes one keeps
 * it at the bottom of its stack. */
static void begin_chase(Monitor *monitor, const Task *task, lua_State *innermost) {
  lua_State *thread = task->thread;
  for (int depth = 0; thread != NULL && thread != innermost && depth < MOST_NESTING; depth++) {
    probe_set_hook(&monitor->probe, thread, chase, LUA_MASKRET, 0);
    thread = lua_tothread(thread, 1);
  }
  probe_set_hook(&monitor->probe, innermost, chase, LUA_MASKRET, 0);
}

/* lull's own Lua code is never interrupted: it holds invariants, and it soon ends or waits. */
void interrupt_look(lua_State *L, Monitor *monitor, const lua_Debug *event) {
  Interrupt *interrupt = &monitor->interrupt;
  lua_Debug frame;
  if (!interrupt_is_due(monitor)) return;
  if (event->event != LUA_HOOKCOUNT || !traceback_is_users_level(L, 0, &frame)) {
    probe_arm(&monitor->probe, monitor->loop);
    return;
  }
  uint64_t step = atomic_exchange(&interrupt->wanted_step, 0);
  if (interrupt->raised_step == step) begin_chase(monitor, monitor->loop->current, L);
  interrupt->raised_step = step;
  wait_raise_cancellation(L, monitor->loop->current);
}

/* A loop that catches the cancellation of its waits has only short steps, which the watchdog never
 * sees. So while a signal stands, every step is looked at. */
void interrupt_attend(Monitor *monitor, Task *task) {
  act_on_notes(monitor);
  if (!is_stopping(&monitor->interrupt)) return;
  monitor->loop->attention = true;
  if (task == NULL || task_has_ended(task) || task->raises < MOST_RAISES) return;
  if (is_overdue(monitor, task)) begin_chase(monitor, task, task->active);
}

/* Output that another thread is in the middle of is given up, rather than waited for. */
static _Noreturn void exit_without_loop(const Interrupt *interrupt) {
  ExitHook *hook = interrupt->last_resort;
  if (hook != NULL) hook->run(hook);
  struct pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) == 1 && ftrylockfile(stdout) == 0) (void)fflush(stdout);
  _exit(status_of(interrupt->second_signal));
}

static void hasten_exit(Monitor *monitor, Nanoseconds now) {
  Interrupt *interrupt = &monitor->interrupt;
  if (interrupt->second_time == 0) interrupt->second_time = now;
  if (now - interrupt->second_time >= (interrupt->is_exiting ? EXIT_TIME : ANSWER_TIME))
    exit_without_loop(interrupt);
  if (!interrupt->is_exiting) nudge_send(monitor->thread);
}

static bool is_time_to_interrupt(const Interrupt *interrupt, Nanoseconds now) {
  Nanoseconds line_time = interrupt->line_time, exit_time = interrupt->exit_time;
  if (line_time > interrupt->nudge_time) return true;
  if (line_time == 0 && (exit_time == 0 || now - exit_time < GRACE)) return false;
  return now - interrupt->step_since >= STEP_GRACE && now - interrupt->nudge_time >= STEP_GRACE;
}

Nanoseconds interrupt_watch(Monitor *monitor, Nanoseconds now) {
  Interrupt *interrupt = &monitor->interrupt;
  if (!is_stopping(interrupt) && !interrupt->wants_dump) return NEVER;
  uint64_t step = monitor_step(monitor);
  bool is_held = step != 0 && step == interrupt->step;
  if (!is_held) interrupt->step_since = now;
  interrupt->step = step;
  if (interrupt->second_signal != 0) {
    hasten_exit(monitor, now);
  } else if (is_held && is_time_to_interrupt(interrupt, now)) {
    interrupt->wanted_step = step;
    interrupt->nudge_time = now;
    nudge_send(monitor->thread);
  } else if (is_held && interrupt->wants_dump &&
             atomic_exchange(&interrupt->dump_needs_nudge, false)) {
    nudge_send(monitor->thread);
  }
  return WATCH_PERIOD;
}

#include "runtime/diagnostics/interrupt.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/base/traceback.h"
#include "runtime/diagnostics/dump.h"
#include "runtime/platform/ending.h"
#include "runtime/platform/thread.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/run.h"
#include "runtime/scheduler/wait.h"

/* From a signal to the interruption of Lua code. */
#define GRACE SECOND

/* What any step gets before it is interrupted, or interrupted again: it may be cleaning up. */
#define STEP_GRACE (250 * MILLISECOND)

#define WATCH_PERIOD (20 * MILLISECOND)

/* After a second signal, how long the loop's thread has to begin exiting, and to finish. */
#define ANSWER_TIME (100 * MILLISECOND)
#define EXIT_TIME SECOND

/* SIGHUP and SIGPIPE come again by themselves: from the shell, or at each write. So they count as a
 * second signal only when the cleanup has taken this long. */
#define REPEAT_TIME (10 * SECOND)

/* A task that has been given its cancellation this often is taken to be swallowing it. */
#define MOST_RAISES 8

/* Times are real, and 0 stands for "not yet". */
typedef struct Interrupt {
  Instrument instrument;
  SignalListener listener;
  Watchdog *watchdog;
  Check check;
  InterruptTarget target;
  HookClient raiser, reraiser;
  List remote_lines;
  atomic_int stopped_lines; /* how many of those are stopped */

  /* The handler's notes. */
  atomic_int exit_signal, second_signal;
  _Atomic Nanoseconds exit_time;
  _Atomic Nanoseconds line_time; /* of the first SIGINT for the present foreground */
  atomic_bool wants_dump, is_dump_new;

  /* From the loop's thread. */
  atomic_bool has_foreground, is_exiting;
  _Atomic(ExitHook *) last_resort;
  uint64_t raised_step;     /* the latest that was interrupted */
  uint64_t swallowing_step; /* the latest that was interrupted twice */

  /* From the watchdog. */
  _Atomic uint64_t wanted_step; /* is to be interrupted */
  _Atomic Nanoseconds step_since;
  uint64_t step;
  Nanoseconds sent_time, second_time;
} Interrupt;

static const InstrumentKind interrupt_kind;

static int status_of(int signal) { return 128 + signal; }

/* A parent such as timeout(1) signals its child, and then the whole group that it leads. */
static bool is_duplicate(const Interrupt *interrupt, const siginfo_t *signal, Nanoseconds now) {
  if (signal->si_signo == SIGHUP || signal->si_signo == SIGPIPE)
    return now - interrupt->exit_time < REPEAT_TIME;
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
    return !is_duplicate(interrupt, signal, now);
  ending_note_signal(signal);
  interrupt->exit_signal = signal->si_signo;
  interrupt->listener.is_cleaning_up = true;
  return false;
}

static void on_signal(SignalListener *listener, const siginfo_t *signal) {
  Interrupt *interrupt = CONTAINER_OF(listener, Interrupt, listener);
  int number = signal->si_signo;
  if (number == SIGUSR1) {
    interrupt->wants_dump = interrupt->is_dump_new = true;
  } else if (note_stop(interrupt, signal)) {
    ending_note_signal(signal);
    int none = 0;
    /* A third means that even the watchdog is stuck, unless it has come of a write. */
    if (!atomic_compare_exchange_strong(&interrupt->second_signal, &none, number) &&
        number != SIGPIPE)
      ending_exit(status_of(number));
  }
  instrument_ask_attention(interrupt->instrument.loop);
  inbox_wake_loop(interrupt->instrument.loop->inbox);
  watchdog_wake(interrupt->watchdog);
}

void interrupt_set_foreground(Loop *loop, Scope *scope) {
  Interrupt *interrupt = instrument_find(loop, &interrupt_kind);
  if (interrupt == NULL) return;
  loop->foreground = scope;
  interrupt->has_foreground = scope != NULL;
  interrupt->line_time = 0;
}

void interrupt_set_last_resort(Loop *loop, ExitHook *hook) {
  Interrupt *interrupt = instrument_find(loop, &interrupt_kind);
  if (interrupt != NULL) interrupt->last_resort = hook;
}

/* From either thread. */
void interrupt_stop_line(RemoteLine *line) {
  if (line->interrupt == NULL || atomic_exchange(&line->is_stopped, true)) return;
  line->interrupt->stopped_lines++;
  instrument_ask_attention(line->interrupt->instrument.loop);
  inbox_wake_loop(line->interrupt->instrument.loop->inbox);
}

static Nanoseconds check_line(Check *check, Nanoseconds now) {
  (void)now;
  RemoteLine *line = CONTAINER_OF(check, RemoteLine, check);
  if (poll(&(struct pollfd){.fd = line->descriptor, .events = POLLIN}, 1, 0) == 1)
    interrupt_stop_line(line);
  return WATCH_PERIOD;
}

void interrupt_watch_line(Loop *loop, RemoteLine *line, Scope *scope, int descriptor) {
  Interrupt *interrupt = instrument_find(loop, &interrupt_kind);
  if (interrupt == NULL) return;
  *line = (RemoteLine){
      .interrupt = interrupt, .scope = scope, .descriptor = descriptor, .check.run = check_line};
  list_append(&interrupt->remote_lines, &line->link);
  watchdog_add(interrupt->watchdog, &line->check);
}

void interrupt_forget_line(RemoteLine *line) {
  if (line->interrupt == NULL) return;
  watchdog_remove(&line->check);
  list_remove(&line->link);
  if (line->is_stopped) line->interrupt->stopped_lines--;
  line->interrupt = NULL;
}

static void cancel_stopped_lines(Interrupt *interrupt) {
  List *lines = &interrupt->remote_lines;
  for (Link *link = lines->next; link != lines; link = link->next) {
    RemoteLine *line = CONTAINER_OF(link, RemoteLine, link);
    if (!line->is_stopped) continue;
    if (line->before_cancel != NULL) line->before_cancel(line);
    scope_cancel(line->scope);
  }
}

/* Whether the cancellation that has reached the task has come through a stopped line. */
static bool is_in_stopped_line(const Interrupt *interrupt, const Task *task) {
  const List *lines = &interrupt->remote_lines;
  for (Link *link = lines->next; link != lines; link = link->next) {
    const RemoteLine *line = CONTAINER_OF(link, RemoteLine, link);
    if (!line->is_stopped) continue;
    if (line->before_cancel == NULL && line->scope->cancelled_by != task->scope->cancelled_by)
      continue;
    for (const Scope *scope = task->scope; scope != NULL; scope = scope->parent)
      if (scope == line->scope) return true;
  }
  return false;
}

static bool is_stopping(const Interrupt *interrupt) {
  return interrupt->exit_time != 0 || interrupt->line_time != 0 || interrupt->stopped_lines > 0;
}

static void act_on_notes(Interrupt *interrupt) {
  Loop *loop = interrupt->instrument.loop;
  if (interrupt->second_signal != 0) {
    interrupt->is_exiting = true;
    loop_exit(loop, status_of(interrupt->second_signal));
  }
  if (interrupt->wants_dump && atomic_exchange(&interrupt->wants_dump, false)) dump_print(loop);
  if (interrupt->exit_signal != 0)
    loop_request_exit(loop, status_of(interrupt->exit_signal), false);
  if (interrupt->line_time != 0 && loop->foreground != NULL) scope_cancel(loop->foreground);
  cancel_stopped_lines(interrupt);
}

/* Whether a signal's cancellation has reached the task, and its time to react is over. */
static bool is_overdue(const Interrupt *interrupt, const Task *task) {
  const Scope *cause = task->scope->cancelled_by;
  if (cause == NULL) return false;
  if (interrupt->line_time != 0 && cause == interrupt->instrument.loop->foreground) return true;
  if (is_in_stopped_line(interrupt, task)) return true;
  return cause->parent == NULL && interrupt->exit_time != 0 &&
         clock_real() - interrupt->exit_time >= GRACE;
}

static bool keeps_catching(const Interrupt *interrupt, const Task *task) {
  return task->raises >= MOST_RAISES && is_overdue(interrupt, task);
}

/* At the prompt, only the end of a task that keeps holding the loop can give the prompt back. */
static bool holds_up_prompt(const Interrupt *interrupt) {
  return interrupt->line_time != 0 && clock_real() - interrupt->step_since >= GRACE;
}

bool interrupt_is_due(Loop *loop) {
  Interrupt *interrupt = instrument_find(loop, &interrupt_kind);
  Task *task = loop->current;
  if (interrupt == NULL) return false;
  act_on_notes(interrupt);
  if (task == NULL || interrupt->wanted_step != watchdog_step(interrupt->instrument.loop))
    return false;
  if (is_overdue(interrupt, task)) return true;
  if (!holds_up_prompt(interrupt)) return false;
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

/* For a task that swallows its cancellation: raises it again wherever it is caught. `<close>`
 * handlers are left alone, which they would not be by a hook that raised at every instruction. */
static void raise_again(HookClient *client, lua_State *L, lua_Debug *event) {
  Interrupt *interrupt = CONTAINER_OF(client, Interrupt, reraiser);
  Loop *loop = interrupt->instrument.loop;
  Task *task = loop->current;
  if (!is_stopping(interrupt)) {
    hook_want(loop, client, 0);
  } else if (task != NULL && task_is_cancelled(task) &&
             (interrupt->swallowing_step == watchdog_step(loop) ||
              keeps_catching(interrupt, task)) &&
             has_caught(L, event)) {
    wait_raise_cancellation(L, task);
  }
}

/* lull's own Lua code is never interrupted: it holds invariants, and it soon ends or waits. */
static void raise_if_due(HookClient *client, lua_State *L, lua_Debug *event) {
  Interrupt *interrupt = CONTAINER_OF(client, Interrupt, raiser);
  Loop *loop = interrupt->instrument.loop;
  lua_Debug frame;
  client->mask = 0;
  if (!interrupt_is_due(loop)) return;
  if (event->event != LUA_HOOKCOUNT || !traceback_is_users_level(L, 0, &frame)) {
    hook_want(loop, client, HOOK_NEXT);
    return;
  }
  uint64_t step = atomic_exchange(&interrupt->wanted_step, 0);
  if (interrupt->raised_step == step) {
    interrupt->swallowing_step = step;
    hook_want(loop, &interrupt->reraiser, LUA_MASKRET);
  }
  interrupt->raised_step = step;
  wait_raise_cancellation(L, loop->current);
}

static void on_thread_interrupt(InterruptTarget *target) {
  Interrupt *interrupt = CONTAINER_OF(target, Interrupt, target);
  if (is_stopping(interrupt) || interrupt->wants_dump)
    hook_want(interrupt->instrument.loop, &interrupt->raiser, HOOK_NEXT);
}

/* A loop that catches the cancellation of its waits has only short steps, which the watchdog never
 * sees. So while a signal stands, every step is looked at. */
static void on_attention(Instrument *instrument, Task *task) {
  Interrupt *interrupt = (Interrupt *)instrument;
  act_on_notes(interrupt);
  if (!is_stopping(interrupt)) return;
  instrument_ask_attention(instrument->loop);
  if (task != NULL && !task_has_ended(task) && keeps_catching(interrupt, task))
    hook_want(instrument->loop, &interrupt->reraiser, LUA_MASKRET);
}

/* Output that another thread is in the middle of is given up, rather than waited for. */
static _Noreturn void exit_without_loop(const Interrupt *interrupt) {
  ExitHook *hook = interrupt->last_resort;
  if (hook != NULL) hook->run(hook);
  struct pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) == 1 && ftrylockfile(stdout) == 0) (void)fflush(stdout);
  ending_exit(status_of(interrupt->second_signal));
}

static void force_exit(Interrupt *interrupt, Nanoseconds now) {
  if (interrupt->second_time == 0) interrupt->second_time = now;
  if (now - interrupt->second_time >= (interrupt->is_exiting ? EXIT_TIME : ANSWER_TIME))
    exit_without_loop(interrupt);
  if (!interrupt->is_exiting) thread_interrupt(interrupt->listener.thread);
}

static bool is_time_to_interrupt(const Interrupt *interrupt, Nanoseconds now) {
  Nanoseconds line_time = interrupt->line_time, exit_time = interrupt->exit_time;
  if (line_time > interrupt->sent_time) return true;
  bool has_stopped_line = line_time != 0 || interrupt->stopped_lines > 0;
  if (!has_stopped_line && (exit_time == 0 || now - exit_time < GRACE)) return false;
  return now - interrupt->step_since >= STEP_GRACE && now - interrupt->sent_time >= STEP_GRACE;
}

static Nanoseconds check_loop(Check *check, Nanoseconds now) {
  Interrupt *interrupt = CONTAINER_OF(check, Interrupt, check);
  if (!is_stopping(interrupt) && !interrupt->wants_dump) return NEVER;
  uint64_t step = watchdog_step(interrupt->instrument.loop);
  bool is_held = step != 0 && step == interrupt->step;
  if (!is_held) interrupt->step_since = now;
  interrupt->step = step;
  if (interrupt->second_signal != 0) {
    force_exit(interrupt, now);
  } else if (is_held && is_time_to_interrupt(interrupt, now)) {
    interrupt->wanted_step = step;
    interrupt->sent_time = now;
    thread_interrupt(interrupt->listener.thread);
  } else if (is_held && interrupt->wants_dump && atomic_exchange(&interrupt->is_dump_new, false)) {
    thread_interrupt(interrupt->listener.thread);
  }
  return WATCH_PERIOD;
}

/* A signal that came after the last step still ends the process. */
static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  Interrupt *interrupt = (Interrupt *)instrument;
  while (!list_is_empty(&interrupt->remote_lines))
    interrupt_forget_line(CONTAINER_OF(interrupt->remote_lines.next, RemoteLine, link));
  watchdog_remove(&interrupt->check);
  thread_refuse_interrupts(&interrupt->target);
  hook_remove(instrument->loop, &interrupt->raiser);
  hook_remove(instrument->loop, &interrupt->reraiser);
  if (interrupt->exit_signal != 0) signals_extend_cleanup();
  signals_forget(&interrupt->listener);
  if (interrupt->exit_signal == 0) return;
  signals_extend_cleanup(); /* for a signal that has come only now */
  loop_request_exit(instrument->loop, status_of(interrupt->exit_signal), false);
  ending_prepare();
}

static void await_other_loops(Instrument *instrument, Task *none) {
  (void)instrument;
  (void)none;
  signals_await_cleanup();
}

void interrupt_attach_exit_wait(lua_State *L, Loop *loop) {
  static const InstrumentKind kind = {sizeof(Instrument), {[EVENT_STOP] = await_other_loops}};
  instrument_attach(L, loop, &kind);
}

static const InstrumentKind interrupt_kind = {
    sizeof(Interrupt), {[EVENT_ATTENTION] = on_attention, [EVENT_STOP] = on_stop}};

void interrupt_attach(lua_State *L, Loop *loop, Watchdog *watchdog) {
  Interrupt *interrupt = instrument_attach(L, loop, &interrupt_kind);
  list_init(&interrupt->remote_lines);
  interrupt->watchdog = watchdog;
  interrupt->check.run = check_loop;
  interrupt->target.receive = on_thread_interrupt;
  interrupt->raiser.run = raise_if_due;
  interrupt->reraiser.run = raise_again;
  hook_add(loop, &interrupt->raiser);
  hook_add(loop, &interrupt->reraiser);
  watchdog_check_start(L, thread_accept_interrupts(&interrupt->target));
  SignalListener *listener = &interrupt->listener;
  listener->receive = on_signal;
  listener->is_default = true;
  sigemptyset(&listener->wanted);
  sigaddset(&listener->wanted, SIGINT);
  sigaddset(&listener->wanted, SIGTERM);
  sigaddset(&listener->wanted, SIGHUP);
  sigaddset(&listener->wanted, SIGPIPE);
  sigaddset(&listener->wanted, SIGUSR1);
  watchdog_check_start(L, signals_listen(listener));
  watchdog_add(watchdog, &interrupt->check);
}

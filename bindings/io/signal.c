/* The native side of lull.signal. A watcher's queue is a pipe, into which the signal handler writes
 * each number as one byte. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/core/choice.h"
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "bindings/io/io_error.h"
#include "runtime/platform/signals.h"
#include "runtime/scheduler/wait.h"
#include "runtime/work/watch.h"

/* A waiter is woken with the signal's number, or with this. */
enum { CLOSED = 0 };

/* What the signal handler uses. It is not in Lua's memory, because an object that is made while the
 * state closes is freed without being finalized. */
typedef struct SignalWriter {
  SignalListener listener;
  int descriptor;
} SignalWriter;

typedef struct SignalWatcher {
  const ObjectType *type;
  SignalWriter *writer;
  Watch *watch; /* over the pipe's reading end; NULL once closed */
  List waiters;
} SignalWatcher;

static const ObjectType watcher_type;

typedef struct SignalName {
  const char *name;
  int number;
  const char *refusal;
} SignalName;

#define CATCHABLE(name)                                                                            \
  { #name, name, NULL }
#define REFUSED(name, reason)                                                                      \
  { #name, name, reason }
#define FAULT "reports a fault, which cannot wait in a queue"

static const SignalName names[] = {
    CATCHABLE(SIGHUP),
    CATCHABLE(SIGINT),
    CATCHABLE(SIGQUIT),
    CATCHABLE(SIGTERM),
    CATCHABLE(SIGUSR1),
    CATCHABLE(SIGUSR2),
    CATCHABLE(SIGPIPE),
    CATCHABLE(SIGALRM),
    CATCHABLE(SIGCHLD),
    CATCHABLE(SIGCONT),
    CATCHABLE(SIGTSTP),
    CATCHABLE(SIGTTIN),
    CATCHABLE(SIGTTOU),
    CATCHABLE(SIGXCPU),
    CATCHABLE(SIGXFSZ),
    CATCHABLE(SIGVTALRM),
    CATCHABLE(SIGPROF),
    CATCHABLE(SIGWINCH),
    CATCHABLE(SIGIO),
    CATCHABLE(SIGABRT),
    REFUSED(SIGKILL, "cannot be caught"),
    REFUSED(SIGSTOP, "cannot be caught"),
    REFUSED(SIGURG, "is used by lull itself"),
    REFUSED(SIGSEGV, FAULT),
    REFUSED(SIGBUS, FAULT),
    REFUSED(SIGFPE, FAULT),
    REFUSED(SIGILL, FAULT),
    REFUSED(SIGTRAP, FAULT),
    REFUSED(SIGSYS, FAULT),
    {NULL, 0, NULL},
};

static int check_signal(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TSTRING) argument_type_error(L, index, "signal name");
  const char *name = argument_text(L, index);
  const SignalName *known = names;
  while (known->name != NULL && strcmp(name, known->name) != 0 &&
         strcmp(name, known->name + strlen("SIG")) != 0)
    known++;
  if (known->name == NULL) argument_error(L, index, "unknown signal '%s'", name);
  if (known->refusal != NULL) argument_error(L, index, "%s %s", known->name, known->refusal);
  return known->number;
}

static int push_result(lua_State *L, int number) {
  if (number == CLOSED) return io_error_push_closed(L, "lull.signal", "watcher");
  const SignalName *known = names;
  while (known->name != NULL && known->number != number) known++;
  lua_pushstring(L, known->name);
  return 1;
}

static void on_signal(SignalListener *listener, const siginfo_t *signal) {
  unsigned char number = (unsigned char)signal->si_signo;
  if (write(CONTAINER_OF(listener, SignalWriter, listener)->descriptor, &number, 1) < 0)
    return; /* the queue is full */
}

/* The oldest signal's number, or 0. */
static int take(const SignalWatcher *watcher) {
  unsigned char number = 0;
  return read(watcher->watch->descriptor, &number, 1) == 1 ? number : 0;
}

static void on_readable(void *owner, int events) {
  (void)events;
  SignalWatcher *watcher = owner;
  for (int number; !list_is_empty(&watcher->waiters) && (number = take(watcher)) != 0;)
    wait_wake(wait_first(&watcher->waiters), number);
  if (!list_is_empty(&watcher->waiters))
    (void)watch_await(watcher->watch, UV_READABLE); /* it has succeeded before */
}

static int finish_wait(lua_State *L, Task *task) { return push_result(L, task->outcome); }

/* A server that is ready for a signal must not slow a simulation down. */
static const WaitKind *signal_wait(lua_State *L) {
  static const WaitKind kinds[] = {
      {.name = "a signal", .source = SOURCE_DEVICE, .hands_over = true, .finish = finish_wait},
      {.name = "a signal", .source = SOURCE_NONE, .hands_over = true, .finish = finish_wait}};
  return &kinds[loop_is_simulated(loop_find(L))];
}

/* Returns the count of the results, or 0 to wait. */
static int try_take(lua_State *L, SignalWatcher *watcher) {
  if (watcher->watch == NULL) return push_result(L, CLOSED);
  int number = list_is_empty(&watcher->waiters) ? take(watcher) : 0;
  if (number != 0) return push_result(L, number);
  int status = watch_await(watcher->watch, UV_READABLE);
  return status != UV_EAGAIN ? io_error_push(L, status, "lull.signal") : 0;
}

static int watcher_wait(lua_State *L) {
  SignalWatcher *watcher = object_check(L, 1, &watcher_type);
  Task *task = wait_enter(L);
  int results = try_take(L, watcher);
  return results > 0 ? results : wait_on(L, task, &watcher->waiters, signal_wait(L), watcher);
}

static int watcher_select(lua_State *L, int index, Choice *choice) {
  SignalWatcher *watcher = lua_touserdata(L, index);
  int results = try_take(L, watcher);
  return results > 0 ? results : select_wait(choice, &watcher->waiters, signal_wait(L), watcher);
}

static void stop_watching(SignalWatcher *watcher) {
  if (watcher->watch == NULL) return;
  signals_forget(&watcher->writer->listener);
  watch_close(watcher->watch);
  close(watcher->writer->descriptor);
  free(watcher->writer);
  watcher->watch = NULL;
  wait_wake_all(&watcher->waiters, CLOSED);
}

static int watcher_close(lua_State *L) {
  stop_watching(object_check(L, 1, &watcher_type));
  lua_pushboolean(L, true);
  return 1;
}

static const luaL_Reg methods[] = {{"wait", watcher_wait}, {"close", watcher_close}, {NULL, NULL}};
static const luaL_Reg metamethods[] = {
    {"__close", watcher_close}, {"__gc", watcher_close}, {NULL, NULL}};
static const ObjectType watcher_type = {.name = "lull.SignalWatcher",
                                        .methods = methods,
                                        .metamethods = metamethods,
                                        .select = watcher_select};

/* Returns 0, or a libuv error with the watcher still closed. */
static int start_watching(SignalWatcher *watcher, uv_loop_t *uv, const sigset_t *wanted) {
  int ends[2];
  int error = uv_pipe(ends, UV_NONBLOCK_PIPE, UV_NONBLOCK_PIPE);
  if (error != 0) return error;
  SignalWriter *writer = watcher->writer = malloc(sizeof *writer);
  error =
      writer == NULL ? UV_ENOMEM : watch_open(uv, ends[0], on_readable, watcher, &watcher->watch);
  if (error != 0) {
    free(writer);
    close(ends[0]);
    close(ends[1]);
    return error;
  }
  *writer = (SignalWriter){{.receive = on_signal, .wanted = *wanted}, ends[1]};
  error = uv_translate_sys_error(signals_listen(&writer->listener));
  if (error != 0)
    stop_watching(watcher);
  else
    (void)pthread_sigmask(SIG_UNBLOCK, wanted, NULL); /* the launcher may have blocked them */
  return error;
}

static int signal_open(lua_State *L) {
  sigset_t wanted;
  sigemptyset(&wanted);
  for (int index = 1; index == 1 || index <= lua_gettop(L); index++)
    sigaddset(&wanted, check_signal(L, index));
  loop_refuse_in_worker(L, loop_of(L), function_name(L), "be called");
  uv_loop_t *uv = loop_open_io(L, loop_of(L));
  SignalWatcher *watcher = object_new(L, &watcher_type, sizeof *watcher, 0);
  list_init(&watcher->waiters);
  int error = start_watching(watcher, uv, &wanted);
  return error != 0 ? io_error_push(L, error, "lull.signal") : 1;
}

int open_signal(lua_State *L) {
  lua_createtable(L, 0, 2);
  function_push(L, "open", signal_open, 0);
  lua_setfield(L, -2, "open");
  function_push(L, "wait", signal_open, 0); /* so that its errors name the function in Lua */
  lua_setfield(L, -2, "open_for_wait");
  return 1;
}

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
#include "runtime/base/traceback.h"
#include "runtime/platform/signals.h"
#include "runtime/scheduler/wait.h"

/* A waiter is woken with the signal's number, or with this. */
enum { CLOSED = 0 };

/* It outlives its object until libuv has closed the handle. */
typedef struct SignalQueue {
  SignalListener listener;
  uv_poll_t poll;
  int pipe[2];
  List waiters;
} SignalQueue;

typedef struct SignalWatcher {
  const ObjectType *type;
  SignalQueue *queue; /* NULL once closed */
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
  if (write(CONTAINER_OF(listener, SignalQueue, listener)->pipe[1], &number, 1) < 0)
    return; /* the queue is full */
}

/* The oldest signal's number, or 0. */
static int take(const SignalQueue *queue) {
  unsigned char number = 0;
  return read(queue->pipe[0], &number, 1) == 1 ? number : 0;
}

static void on_readable(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events;
  SignalQueue *queue = CONTAINER_OF(poll, SignalQueue, poll);
  for (Clause *waiter; (waiter = wait_first(&queue->waiters)) != NULL;) {
    int number = take(queue);
    if (number == 0) return;
    wait_wake(waiter, number);
  }
  (void)uv_poll_stop(poll); /* always succeeds */
}

static int finish_wait(lua_State *L, Task *task) { return push_result(L, task->outcome); }

static const WaitKind signal_wait = {
    .name = "a signal", .source = SOURCE_PEER, .hands_over = true, .finish = finish_wait};

/* Returns the count of the results, or 0 to wait. */
static int try_take(lua_State *L, SignalQueue *queue) {
  if (queue == NULL) return push_result(L, CLOSED);
  int number = list_is_empty(&queue->waiters) ? take(queue) : 0;
  if (number != 0) return push_result(L, number);
  int error = uv_poll_start(&queue->poll, UV_READABLE, on_readable);
  return error != 0 ? io_error_push(L, error, "lull.signal") : 0;
}

static int watcher_wait(lua_State *L) {
  SignalQueue *queue = ((SignalWatcher *)object_check(L, 1, &watcher_type))->queue;
  Task *task = wait_enter(L);
  int results = try_take(L, queue);
  return results > 0 ? results : wait_on(L, task, &queue->waiters, &signal_wait, queue);
}

static int watcher_select(lua_State *L, int index, Choice *choice) {
  SignalQueue *queue = ((SignalWatcher *)lua_touserdata(L, index))->queue;
  int results = try_take(L, queue);
  return results > 0 ? results : select_wait(choice, &queue->waiters, &signal_wait, queue);
}

static void free_queue(uv_handle_t *poll) { free(CONTAINER_OF(poll, SignalQueue, poll)); }

static void close_pipe(const SignalQueue *queue) {
  close(queue->pipe[0]);
  close(queue->pipe[1]);
}

static void close_queue(SignalQueue *queue) {
  uv_close((uv_handle_t *)&queue->poll, free_queue);
  close_pipe(queue);
}

static int watcher_close(lua_State *L) {
  SignalWatcher *watcher = object_check(L, 1, &watcher_type);
  SignalQueue *queue = watcher->queue;
  if (queue != NULL) {
    watcher->queue = NULL;
    signals_forget(&queue->listener);
    wait_wake_all(&queue->waiters, CLOSED);
    close_queue(queue);
  }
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

/* Returns 0, or a libuv error and has then disposed of the queue. */
static int open_queue(SignalQueue *queue, uv_loop_t *uv) {
  list_init(&queue->waiters);
  int error = uv_pipe(queue->pipe, UV_NONBLOCK_PIPE, UV_NONBLOCK_PIPE);
  if (error == 0 && (error = uv_poll_init(uv, &queue->poll, queue->pipe[0])) != 0)
    close_pipe(queue);
  if (error != 0) {
    free(queue);
    return error;
  }
  error = uv_translate_sys_error(signals_listen(&queue->listener));
  if (error != 0) close_queue(queue);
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
  SignalQueue *queue = calloc(1, sizeof *queue);
  if (queue == NULL) raise_out_of_memory(L);
  queue->listener.receive = on_signal;
  queue->listener.wanted = wanted;
  int error = open_queue(queue, uv);
  if (error != 0) return io_error_push(L, error, "lull.signal");
  watcher->queue = queue;
  return 1;
}

int open_signal(lua_State *L) {
  lua_createtable(L, 0, 2);
  function_push(L, "open", signal_open, 0);
  lua_setfield(L, -2, "open");
  function_push(L, "wait", signal_open, 0); /* so that its errors name the function in Lua */
  lua_setfield(L, -2, "open_for_wait");
  return 1;
}

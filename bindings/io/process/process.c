/* The native half of lull.process: Process objects, from their start to the end of the program. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/core/choice.h"
#include "bindings/core/openers.h"
#include "bindings/io/handle.h"
#include "bindings/io/process/arguments.h"
#include "bindings/io/process/child.h"
#include "bindings/io/stream/stream.h"
#include "runtime/base/traceback.h"
#include "runtime/platform/process.h"

/* The grace that children get when the program is to exit at once. */
#define EXIT_GRACE (100 * MILLISECOND)

/* Starting a program holds the loop for a moment, so after this many the loop takes a turn. */
#define LAUNCHES_PER_TURN 8

/* One for each Lua state. It paces the launches, and sees to it that no child outlives the state.
 */
typedef struct Launcher {
  const ObjectType *type;
  Loop *loop;
  ExitHook at_exit;
  struct Pacer *pacer; /* NULL before the first launch */
} Launcher;

typedef struct Process {
  const ObjectType *type;
  Child *child; /* NULL once collected */
  pid_t pid;
  const char *name;                /* PROCESS_NAME */
  Stream *pipes[STANDARD_STREAMS]; /* the first user values; NULL where there is no pipe */
  ino_t pipe_inodes[STANDARD_STREAMS];
} Process;

enum { PROCESS_NAME = STANDARD_STREAMS + 1, PROCESS_VALUES = PROCESS_NAME };
enum { OUTCOME_CLOSED = 1 };

static const ObjectType process_type;

/* Process objects. */

static int push_status(lua_State *L, const Process *process) {
  const Child *child = process->child;
  if (child->is_status_lost)
    return io_error_push_as(L, "ECHILD", "%s: its status is lost: other code has reaped it",
                            process->name);
  int signal = WIFSIGNALED(child->status) ? WTERMSIG(child->status) : 0;
  int code = signal != 0 ? 128 + signal : WEXITSTATUS(child->status);
  lua_createtable(L, 0, 4);
  field_set_integer(L, "code", code);
  if (signal != 0) field_set_integer(L, "signal", signal);
  return 1;
}

static int finish_wait(lua_State *L, Task *task) {
  const Process *process = wait_subject(task);
  if (task->outcome == OUTCOME_CLOSED || process->child == NULL)
    return io_error_push_closed(L, process->name, "process");
  return push_status(L, process);
}

/* The pipe is the key: a task that can still reach it may only be a slow reader. */
static void describe_wait(const Clause *clause, WaitFacts *facts) {
  static const char *const obstacles[] = {
      [STDOUT_FILENO] = "the child is blocked on its full stdout pipe, which no task reads",
      [STDERR_FILENO] = "the child is blocked on its full stderr pipe, which no task reads"};
  const Process *process = clause->subject;
  for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
    const Stream *pipe = process->pipes[i];
    if (pipe == NULL || pipe->is_closed || !list_is_empty(&pipe->readers)) continue;
    if (!process_is_blocked_on_pipe(process->pid, process->pipe_inodes[i])) continue;
    facts->obstacle = obstacles[i];
    facts->key = pipe;
  }
}

static const WaitKind end_wait = {.name = "a process to end",
                                  .source = SOURCE_WORK,
                                  .finish = finish_wait,
                                  .describe = describe_wait};

/* Returns the count of the results, or 0 to wait. */
static int try_wait(lua_State *L, const Process *process) {
  if (process->child == NULL) return io_error_push_closed(L, process->name, "process");
  return process->child->life.is_running ? 0 : push_status(L, process);
}

static int process_wait(lua_State *L) {
  Process *process = object_check(L, 1, &process_type);
  Task *task = wait_enter(L);
  int results = try_wait(L, process);
  return results > 0 ? results
                     : wait_on(L, task, &process->child->life.waiters, &end_wait, process);
}

static int process_select(lua_State *L, int index, Choice *choice) {
  Process *process = lua_touserdata(L, index);
  int results = try_wait(L, process);
  return results > 0 ? results
                     : select_wait(choice, &process->child->life.waiters, &end_wait, process);
}

/* A number, "SIGTERM" or "TERM". */
static int check_signal(lua_State *L, int index) {
  if (lua_isnoneornil(L, index)) return SIGTERM;
  if (lua_type(L, index) == LUA_TNUMBER) return (int)argument_integer(L, index, 0, NSIG - 1);
  const char *name = argument_text(L, index);
  const char *bare = strncmp(name, "SIG", 3) == 0 ? name + 3 : name;
  for (int signal = 1; signal < NSIG; signal++) {
    const char *known = sigabbrev_np(signal);
    if (known != NULL && strcmp(known, bare) == 0) return signal;
  }
  argument_error(L, index, "unknown signal '%s'", name);
}

static int process_kill(lua_State *L) {
  Process *process = object_check(L, 1, &process_type);
  int signal = check_signal(L, 2);
  int error = process->child == NULL ? ESRCH : child_signal(process->child, signal);
  if (error != 0) return io_error_push(L, -error, "%s", process->name);
  lua_pushboolean(L, true);
  return 1;
}

/* The signal goes first, so that the child is not ended by a broken pipe instead. */
static void stop(Process *process) {
  child_stop(process->child);
  wait_wake_all(&process->child->life.waiters, OUTCOME_CLOSED);
  for (int i = 0; i < STANDARD_STREAMS; i++)
    if (process->pipes[i] != NULL) stream_close(process->pipes[i], false);
}

static int process_close(lua_State *L) {
  static const WaitKind kind = {
      .name = "a process to stop", .source = SOURCE_WORK, .finish = handle_closed};
  Process *process = object_check(L, 1, &process_type);
  if (process->child != NULL) stop(process);
  Task *task = handle_closer(L);
  if (task == NULL || process->child == NULL || !process->child->stop->is_running)
    return handle_closed(L, task);
  return wait_on(L, task, &process->child->stop->waiters, &kind, process);
}

static int process_collect(lua_State *L) {
  Process *process = object_check(L, 1, &process_type);
  if (process->child != NULL) operation_release(&process->child->life);
  process->child = NULL;
  return 0;
}

static int process_index(lua_State *L) {
  const Process *process = object_check(L, 1, &process_type);
  const char *key = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
  lua_pushnil(L);
  if (strcmp(key, "pid") == 0) lua_pushinteger(L, process->pid);
  for (int i = 0; i < STANDARD_STREAMS; i++)
    if (strcmp(key, stream_names[i]) == 0) lua_getiuservalue(L, 1, i + 1);
  return 1;
}

static int process_describe(lua_State *L) {
  const Process *process = object_check(L, 1, &process_type);
  lua_pushfstring(L, "%s (%s, pid %d)", process_type.name, process->name, (int)process->pid);
  return 1;
}

static const ObjectType process_type = {
    .name = "lull.Process",
    .select = process_select,
    .methods =
        (const luaL_Reg[]){
            {"wait", process_wait}, {"kill", process_kill}, {"close", process_close}, {NULL, NULL}},
    .metamethods = (const luaL_Reg[]){{"__close", process_close},
                                      {"__gc", process_collect},
                                      {"__index", process_index},
                                      {"__tostring", process_describe},
                                      {NULL, NULL}}};

/* Launching. */

/* Pushes a process without a child, and with streams that have no descriptor. */
static Process *push_process(lua_State *L, const Launch *launch) {
  Process *process = object_new(L, &process_type, sizeof *process, PROCESS_VALUES);
  process->name = lua_pushstring(L, launch->arguments[0]);
  lua_setiuservalue(L, -2, PROCESS_NAME);
  for (int i = 0; i < STANDARD_STREAMS; i++) {
    if (launch->routes[i] != ROUTE_PIPE) continue;
    lua_pushfstring(L, "%s of %s", stream_names[i], process->name);
    process->pipes[i] = stream_new(L, SOURCE_WORK);
    lua_setiuservalue(L, -2, i + 1);
  }
  return process;
}

/* Gives the pipes to the process. Returns 0, or an error with them and the child ended. */
static int attach_pipes(Process *process, const Launch *launch) {
  int error = 0;
  for (int i = 0; i < STANDARD_STREAMS; i++) {
    struct stat status;
    if (launch->pipes[i] < 0) continue;
    if (fstat(launch->pipes[i], &status) == 0) process->pipe_inodes[i] = status.st_ino;
    if (error == 0)
      error = stream_attach_descriptor(process->pipes[i], launch->pipes[i], DESCRIPTOR_PIPE);
    if (error != 0) close(launch->pipes[i]);
  }
  if (error != 0) stop(process);
  return error;
}

static int start(lua_State *L, Launch launch) {
  Process *process = push_process(L, &launch);
  /* What `io.write` has buffered comes before what the child prints. */
  if (launch.routes[STDOUT_FILENO] == ROUTE_INHERIT) fflush(stdout);
  int error = child_launch(loop_of(L), &launch, &process->child);
  process->pid = launch.pid;
  if (error == 0) error = attach_pipes(process, &launch);
  return error == 0 ? 1 : io_error_push(L, error, "%s", launch.culprit);
}

/* An operation with no work, which therefore completes on the loop's next turn. */
typedef struct Pacer {
  Operation turn;
  int launches; /* since it last completed */
  List queue;
} Pacer;

static void await_turn(Pacer *pacer) {
  if (pacer->turn.is_running) return;
  operation_start(&pacer->turn);
  operation_complete(&pacer->turn);
}

static void admit_launches(Operation *turn) {
  Pacer *pacer = (Pacer *)turn;
  pacer->launches = 0;
  for (int i = 0; i < LAUNCHES_PER_TURN && !list_is_empty(&pacer->queue); i++)
    wait_wake(wait_first(&pacer->queue), 0);
  if (!list_is_empty(&pacer->queue)) await_turn(pacer);
}

static Pacer *pacer_of(lua_State *L) {
  static const OperationKind kind = {.completed = admit_launches};
  Launcher *launcher = lua_touserdata(L, lua_upvalueindex(3));
  if (launcher->pacer != NULL) return launcher->pacer;
  launcher->pacer = operation_new(launcher->loop, &kind, sizeof *launcher->pacer);
  if (launcher->pacer == NULL) raise_out_of_memory(L);
  list_init(&launcher->pacer->queue);
  return launcher->pacer;
}

typedef Launch LaunchReader(lua_State *L);

static int launch_in_turn(lua_State *L, Task *task, LaunchReader *read);

static int launch_again(lua_State *L, Task *task) {
  return launch_in_turn(L, task, (LaunchReader *)wait_subject(task));
}

static int launch_in_turn(lua_State *L, Task *task, LaunchReader *read) {
  static const WaitKind kind = {
      .name = "its turn to start a process", .source = SOURCE_WORK, .finish = launch_again};
  Pacer *pacer = pacer_of(L);
  if (pacer->launches == LAUNCHES_PER_TURN)
    return wait_on(L, task, &pacer->queue, &kind, (void *)read);
  if (++pacer->launches == LAUNCHES_PER_TURN) await_turn(pacer);
  return start(L, read(L));
}

static int process_spawn(lua_State *L) {
  return launch_in_turn(L, wait_enter(L), launch_for_spawn);
}

/* The start of `run`; process.lua does the rest. */
static int process_run(lua_State *L) { return launch_in_turn(L, wait_enter(L), launch_for_run); }

/* The end of the program. */

static void stop_at_exit(ExitHook *hook) {
  children_stop(CONTAINER_OF(hook, Launcher, at_exit)->loop, EXIT_GRACE);
}

static const ObjectType launcher_type;

static int launcher_collect(lua_State *L) {
  Launcher *launcher = object_check(L, 1, &launcher_type);
  list_remove(&launcher->at_exit.link);
  children_stop(launcher->loop, CHILD_GRACE);
  if (launcher->pacer == NULL) return 0;
  wait_wake_all(&launcher->pacer->queue, 0);
  operation_release(&launcher->pacer->turn);
  launcher->pacer = NULL;
  return 0;
}

static const ObjectType launcher_type = {
    .name = "lull.Launcher",
    .metamethods = (const luaL_Reg[]){{"__gc", launcher_collect}, {NULL, NULL}}};

static void set_function(lua_State *L, const char *name, lua_CFunction function) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &launcher_type);
  function_push(L, name, function, 1);
  lua_setfield(L, -2, name);
}

int open_process(lua_State *L) {
  Launcher *launcher = object_new(L, &launcher_type, sizeof *launcher, 0);
  launcher->loop = loop_find(L);
  launcher->at_exit.run = stop_at_exit;
  loop_at_exit(launcher->loop, &launcher->at_exit);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &launcher_type);
  lua_newtable(L);
  set_function(L, "spawn", process_spawn);
  set_function(L, "run", process_run);
  return 1;
}

#include "bindings/io/fs/watcher.h"

#include <string.h>
#include <unistd.h>

#include "bindings/core/object.h"
#include "bindings/io/io_error.h"
#include "runtime/platform/folder_events.h"
#include "runtime/work/blocking.h"
#include "runtime/work/watch.h"

typedef struct Watcher {
  const ObjectType *type;
  Loop *loop;
  Watch *watch; /* NULL once closed */
  List waiters;
  bool is_folder_gone;
  FolderEvents events;
  const char *only; /* the one entry of the folder that is watched, or NULL for all */
  char path[];      /* as it was given; then `only` */
} Watcher;

static const ObjectType watcher_type;

static void wake_first(Watcher *watcher) {
  Clause *waiter = wait_first(&watcher->waiters);
  if (waiter != NULL) wait_wake(waiter, 0);
}

static void on_ready(void *watcher, int events) {
  (void)events;
  wake_first(watcher);
}

static bool is_wanted(const Watcher *watcher, FolderEvent event) {
  if (event.kind == FOLDER_EVENTS_LOST || event.kind == FOLDER_GONE) return true;
  return watcher->only != NULL ? strcmp(event.name, watcher->only) == 0
                               : !file_is_draft(event.name);
}

static bool peek_wanted(Watcher *watcher, FolderEvent *event) {
  for (; folder_events_peek(&watcher->events, event); folder_events_take(&watcher->events))
    if (is_wanted(watcher, *event)) return true;
  return false;
}

/* Reads once at most, so that a flood of other files' events cannot hold the loop. */
static int find_event(Watcher *watcher, FolderEvent *event) {
  if (peek_wanted(watcher, event)) return 0;
  int error = folder_events_read(watcher->watch->descriptor, &watcher->events);
  if (error != 0 && error != UV_EAGAIN) return error;
  return peek_wanted(watcher, event) ? 0 : watch_await(watcher->watch, UV_READABLE);
}

/* The event is taken last, so that it is still there after an error of memory. */
static int give_event(lua_State *L, Watcher *watcher, FolderEvent event) {
  static const char *const names[] = {[FOLDER_ENTRY_CHANGED] = "changed",
                                      [FOLDER_ENTRY_REMOVED] = "removed",
                                      [FOLDER_EVENTS_LOST] = "overflow",
                                      [FOLDER_GONE] = "removed"};
  const char *path = watcher->path;
  if (watcher->only != NULL || event.name[0] == '\0')
    lua_pushstring(L, path);
  else
    lua_pushfstring(L, "%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", event.name);
  lua_pushstring(L, names[event.kind]);
  watcher->is_folder_gone = event.kind == FOLDER_GONE;
  folder_events_take(&watcher->events);
  return 2;
}

/* Waiters are woken one at a time, so one that leaves for any reason wakes the next. */
static int try_wait(lua_State *L, Task *task) {
  static const WaitKind kind = {
      .name = "a file to change", .source = SOURCE_DEVICE, .hands_over = true, .finish = try_wait};
  Watcher *watcher = lua_touserdata(L, 1);
  FolderEvent event;
  int error = watcher->watch == NULL    ? IO_ERROR_CLOSED
              : watcher->is_folder_gone ? UV_ENOENT
                                        : find_event(watcher, &event);
  if (error == UV_EAGAIN && !task_is_cancelled(task))
    return wait_on(L, task, &watcher->waiters, &kind, watcher);
  wake_first(watcher);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  if (error == IO_ERROR_CLOSED) return io_error_push_closed(L, watcher->path, "watcher");
  return error == 0 ? give_event(L, watcher, event) : io_error_push(L, error, "%s", watcher->path);
}

static int watcher_wait(lua_State *L) {
  object_check(L, 1, &watcher_type);
  return try_wait(L, wait_enter(L));
}

/* Closing takes the system long enough to be a stall, so it is done on a thread. */

typedef struct Closing {
  BlockingJob job;
  int descriptor; /* -1 once closed */
} Closing;

static void close_descriptor(Operation *operation) {
  Closing *closing = (Closing *)operation;
  if (closing->descriptor >= 0) close(closing->descriptor);
  closing->descriptor = -1;
}

static void close_on_thread(Loop *loop, int descriptor) {
  static const OperationKind kind = {.release = close_descriptor};
  Closing *closing = operation_new(loop, &kind, sizeof *closing);
  if (closing == NULL) {
    close(descriptor);
    return;
  }
  closing->descriptor = descriptor;
  blocking_submit(loop, BLOCKING_FILES, &closing->job, close_descriptor);
  operation_release(&closing->job.operation);
}

static int watcher_close(lua_State *L) {
  Watcher *watcher = object_check(L, 1, &watcher_type);
  if (watcher->watch != NULL) close_on_thread(watcher->loop, watch_release(watcher->watch));
  watcher->watch = NULL;
  wait_wake_all(&watcher->waiters, 0);
  lua_pushboolean(L, true);
  return 1;
}

static int watcher_describe(lua_State *L) {
  const Watcher *watcher = object_check(L, 1, &watcher_type);
  return handle_describe(L, watcher_type.name, watcher->path, watcher->watch == NULL);
}

static const luaL_Reg methods[] = {{"wait", watcher_wait}, {"close", watcher_close}, {NULL, NULL}};
static const luaL_Reg metamethods[] = {{"__close", watcher_close},
                                       {"__gc", watcher_close},
                                       {"__tostring", watcher_describe},
                                       {NULL, NULL}};
static const ObjectType watcher_type = {
    .name = "lull.FileWatcher", .methods = methods, .metamethods = metamethods};

int watcher_push(lua_State *L, FileWork *work) {
  Loop *loop = loop_find(L);
  uv_loop_t *uv = loop_open_io(L, loop);
  size_t size = strlen(work->path) + 1;
  Watcher *watcher = object_new(L, &watcher_type, sizeof *watcher + size + work->content.size, 0);
  watcher->loop = loop;
  list_init(&watcher->waiters);
  memcpy(watcher->path, work->path, size);
  if (work->content.size > 0)
    watcher->only = memcpy(watcher->path + size, work->content.data, work->content.size);
  int error = watch_open(uv, work->descriptor, on_ready, watcher, &watcher->watch);
  if (error != 0) return io_error_push(L, error, "%s", work->path);
  work->descriptor = -1;
  return 1;
}

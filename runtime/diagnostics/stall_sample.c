#include "runtime/diagnostics/stall_sample.h"

#include <lauxlib.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/task.h"

#define MOST_CALLERS 4
#define MOST_NAMED_WAITERS 3

/* Finding a frame takes time in proportion to its level. */
#define DEEPEST_LEVEL 100

#define SET(field, ...) ((void)snprintf(field, sizeof(field), __VA_ARGS__))
#define APPEND(field, ...) text_append(field, sizeof(field), __VA_ARGS__)

void site_find(lua_State *L, Site *site) {
  lua_Debug frame;
  site->line = 0;
  site->chunk[0] = site->path[0] = '\0';
  if (!traceback_find_caller(L, 0, &frame) || frame.currentline <= 0) return;
  site->line = frame.currentline;
  memcpy(site->chunk, frame.short_src, sizeof site->chunk);
  if (*frame.source == '@' && frame.srclen <= sizeof site->path)
    memcpy(site->path, frame.source + 1, frame.srclen);
}

/* The level of the first frame of the user's code from `level` on, or -1. */
static int find_users_level(lua_State *L, int level, lua_Debug *frame) {
  for (; level < DEEPEST_LEVEL; level++)
    if (traceback_is_users_level(L, level, frame)) return level;
  return -1;
}

/* The guilty line is often deep in a library, and the line to change is further out. */
static void locate(lua_State *L, StallSample *sample) {
  lua_Debug frame = {0};
  site_find(L, &sample->site);
  sample->callers[0] = '\0';
  int level = find_users_level(L, 0, &frame);
  for (int count = 0; level >= 0;) {
    lua_Debug callee = frame;
    level = find_users_level(L, level + 1, &frame);
    if (level < 0 || (frame.currentline == callee.currentline && frame.source == callee.source))
      continue;
    if (count++ == MOST_CALLERS) {
      APPEND(sample->callers, ", ...");
      return;
    }
    APPEND(sample->callers, "%s%s:%d", count > 1 ? ", " : "", frame.short_src, frame.currentline);
  }
}

void stall_sample_blame_call(lua_State *L, StallSample *sample, const BlockingCall *call) {
  locate(L, sample);
  SET(sample->culprit, "%s", call->name);
  sample->advice = call->advice;
}

void stall_sample_blame_lua(lua_State *L, StallSample *sample, bool is_loop) {
  locate(L, sample);
  SET(sample->culprit, "%s", is_loop ? "a Lua loop" : "Lua code");
  sample->advice = is_loop ? "call lull.sleep(0) in the loop now and then, or move the work to "
                             "lull.to_thread"
                           : "move the work to lull.to_thread, or call lull.sleep(0) now and then";
}

/* With a module's name and table on top: keeps the shortest "module.field" that is `function`. */
static void search_module(lua_State *L, int function, StallSample *sample) {
  const char *module = lua_tostring(L, -2);
  bool is_global = strcmp(module, LUA_GNAME) == 0;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING || !lua_rawequal(L, -1, function)) continue;
    char name[sizeof sample->culprit];
    SET(name, "%s%s%s", is_global ? "" : module, is_global ? "" : ".", lua_tostring(L, -2));
    if (sample->culprit[0] == '\0' || strlen(name) < strlen(sample->culprit))
      SET(sample->culprit, "%s", name);
  }
}

static void search_modules(lua_State *L, lua_Debug *frame, StallSample *sample) {
  if (!lua_checkstack(L, 6)) return;
  lua_getinfo(L, "f", frame);
  int function = lua_gettop(L);
  if (lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE) == LUA_TTABLE)
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
      if (lua_type(L, -2) == LUA_TSTRING && lua_istable(L, -1)) search_module(L, function, sample);
  lua_pop(L, 2);
}

static const char *advise_on(const char *culprit) {
  static const char net[] = "use lull.net or lull.http, or move the call to lull.to_thread";
  static const char files[] = "use lull.fs for files and lull.process for pipes, or move the call "
                              "to lull.to_thread";
  static const BlockingCall by_word[] = {
      {"sleep", "use lull.sleep, which lets the other tasks run meanwhile"},
      {"socket", net},
      {"receive", net},
      {"accept", net},
      {"connect", net},
      {"'read'", files},
      {"write", files},
      {"flush", files},
      {"io.", files},
  };
  for (size_t index = 0; index < sizeof by_word / sizeof *by_word; index++)
    if (strstr(culprit, by_word[index].name) != NULL) return by_word[index].advice;
  return "move the call to lull.to_thread, where it holds up no task";
}

/* Names the function that the user's code called, which need not be the innermost. */
void stall_sample_blame_c_function(lua_State *L, StallSample *sample) {
  lua_Debug frame;
  int level = find_users_level(L, 0, &frame);
  locate(L, sample);
  sample->culprit[0] = '\0';
  lua_getstack(L, level > 0 ? level - 1 : 0, &frame);
  search_modules(L, &frame, sample);
  if (sample->culprit[0] == '\0' && lua_getinfo(L, "n", &frame) && frame.name != NULL)
    SET(sample->culprit, "the call to '%s'", frame.name);
  if (sample->culprit[0] == '\0') SET(sample->culprit, "a C function");
  sample->advice = advise_on(sample->culprit);
}

typedef struct WaiterList {
  StallSample *sample;
  const Task *culprit;
  size_t count;
  struct {
    const Task *task;
    const char *state;
  } named[MOST_NAMED_WAITERS];
} WaiterList;

static void add_task(WaiterList *list, const Task *task, const char *state) {
  if (list->count < MOST_NAMED_WAITERS) {
    list->named[list->count].task = task;
    list->named[list->count].state = state;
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

static const char *push_name(lua_State *L, const Task *task) {
  task_push(L, task);
  return task_push_name(L, -1);
}

static int write_names(lua_State *L) {
  const WaiterList *list = lua_touserdata(L, 1);
  StallSample *sample = list->sample;
  SET(sample->task, "%s", push_name(L, list->culprit));
  for (size_t index = 0; index < list->count && index < MOST_NAMED_WAITERS; index++)
    APPEND(sample->waiters, "%stask '%.80s' (%s)", index > 0 ? ", " : "",
           push_name(L, list->named[index].task), list->named[index].state);
  if (list->count > MOST_NAMED_WAITERS)
    APPEND(sample->waiters, " and %zu more", list->count - MOST_NAMED_WAITERS);
  return 0;
}

static void add_waiter(StallSample *sample, const char *waiter) {
  APPEND(sample->waiters, "%s%s", sample->waiters[0] != '\0' ? ", " : "", waiter);
}

void stall_sample_sketch_waiters(StallSample *sample, int waiters) {
  if (waiters & WAITER_READY) add_waiter(sample, "a task that is ready to run");
  if (waiters & WAITER_TIMER) add_waiter(sample, "an overdue timer");
  if (waiters & WAITER_IO) add_waiter(sample, "I/O that is ready");
}

/* Not on the running coroutine, where a call from a hook makes Lua repeat a line event. */
void stall_sample_name_tasks(Loop *loop, StallSample *sample, int waiters, Nanoseconds time) {
  lua_State *L = loop->scratch;
  WaiterList list = {.sample = sample, .culprit = loop->current};
  for (const Task *task = loop->first_ready; task != NULL; task = task->next_ready)
    add_task(&list, task, "ready to run");
  if (waiters & WAITER_TIMER) add_overdue(&list, loop, time);
  SET(sample->task, "?");
  sample->waiters[0] = '\0';
  if (lua_checkstack(L, 2)) {
    lua_pushcfunction(L, write_names);
    lua_pushlightuserdata(L, &list);
    if (lua_pcall(L, 1, 0, 0) != LUA_OK) lua_pop(L, 1);
  }
  stall_sample_sketch_waiters(sample, sample->waiters[0] == '\0' ? waiters : waiters & WAITER_IO);
}

/* A report is made where no Lua code of the user's can run: in the middle of the scheduler, say. So
 * it is put in a backlog, and after the step a task is spawned to work through that. */
#include "bindings/core/reporter.h"

#include "bindings/core/arguments.h"
#include "bindings/core/openers.h"
#include "bindings/core/tasks.h"
#include "runtime/base/report.h"
#include "runtime/diagnostics/stall_sample.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/reports.h"
#include "runtime/scheduler/wait.h"

/* Reports go to stderr while this many wait for their turn, or the oldest has waited this long. */
#define MOST_PENDING 10000
#define LONGEST_DELAY (5 * SECOND)

/* An entry of the backlog is a list of these. The function may change its report, but not these. */
enum { ENTRY_REPORT = 1, ENTRY_TEXT, ENTRY_LOCALS };

typedef struct Reporter {
  Instrument instrument;
  lua_Integer first, end; /* the keys of the backlog; the first is kept until it has been handled */
  Nanoseconds first_since; /* the real time at which the first became that */
  const Task *task;        /* the one that delivers, or NULL */
  Clause task_end;
} Reporter;

static const InstrumentKind reporter_kind;

/* Keys of the registry. */
static const char function_key = 0, backlog_key = 0;

static Reporter *reporter_of(lua_State *L) { return instrument_find(loop_find(L), &reporter_kind); }

/* The backlog. */

static void push_first(lua_State *L, const Reporter *reporter, int part) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &backlog_key);
  lua_rawgeti(L, -1, reporter->first);
  lua_rawgeti(L, -1, part);
  lua_replace(L, -3);
  lua_pop(L, 1);
}

static void drop_first(lua_State *L, Reporter *reporter) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &backlog_key);
  lua_pushnil(L);
  lua_rawseti(L, -2, reporter->first++);
  lua_pop(L, 1);
  reporter->first_since = clock_real();
}

static void print_first(lua_State *L, Reporter *reporter) {
  push_first(L, reporter, ENTRY_TEXT);
  report("%s", lua_tostring(L, -1));
  lua_pop(L, 1);
  drop_first(L, reporter);
}

static void print_backlog(Instrument *instrument, Task *none) {
  (void)none;
  Reporter *reporter = (Reporter *)instrument;
  while (reporter->first < reporter->end) print_first(loop_scratch(instrument->loop), reporter);
}

/* Taking a report. */

/* The stack of add_entry. */
enum { DETAILS = 1, TEXT, FAILURE, ENTRY, REPORT };

static void describe_origin(lua_State *L, const Report *details) {
  if (details->failure != 0) {
    failure_push_error(L, FAILURE);
    lua_setfield(L, REPORT, "error");
    failure_push_task(L, FAILURE);
    failure_push_locals(L, FAILURE);
  } else if (details->task != NULL && details->task->slot != 0) {
    task_push(L, details->task);
    lua_getiuservalue(L, -1, TASK_LOCALS);
  } else {
    return;
  }
  lua_rawseti(L, ENTRY, ENTRY_LOCALS);
  lua_setfield(L, REPORT, "task");
}

static int add_entry(lua_State *L) {
  static const char *const kinds[] = {"failure", "stall", "stuck", "deadlock", "warning"};
  const Report *details = lua_touserdata(L, DETAILS);
  lua_createtable(L, ENTRY_LOCALS, 0);
  lua_createtable(L, 0, 4);
  describe_origin(L, details);
  lua_pushstring(L, kinds[details->kind]);
  lua_setfield(L, REPORT, "kind");
  lua_pushfstring(L, "lull: %s", lua_touserdata(L, TEXT));
  lua_setfield(L, REPORT, "text");
  lua_pushstring(L, details->file);
  lua_setfield(L, REPORT, "file");
  if (details->line > 0) field_set_integer(L, "line", details->line);
  if (details->duration > 0)
    field_set_number(L, "seconds", seconds_from_nanoseconds(details->duration));
  lua_rawseti(L, ENTRY, ENTRY_REPORT);
  lua_pushstring(L, lua_touserdata(L, TEXT));
  lua_rawseti(L, ENTRY, ENTRY_TEXT);
  Reporter *reporter = reporter_of(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &backlog_key);
  lua_insert(L, ENTRY);
  lua_rawseti(L, ENTRY, reporter->end);
  if (reporter->end++ == reporter->first) reporter->first_since = clock_real();
  return 0;
}

static bool is_ending(const Loop *loop) {
  return loop_root(loop) == NULL || loop_root(loop)->block.scope.cancelled;
}

/* A report that the function itself has caused would cause the next, without end. A finalizer has
 * nothing to do with the task in which it happens to run. */
static bool is_from_function(lua_State *L, const Reporter *reporter) {
  const Task *current = loop_current(reporter->instrument.loop);
  if (current == NULL || reporter->task == NULL || stall_is_in_finalizer(L)) return false;
  for (const Scope *scope = current->scope; scope != NULL; scope = scope->parent)
    if (scope->task == reporter->task) return true;
  return false;
}

static bool can_deliver(Reporter *reporter) {
  bool is_behind =
      reporter->first < reporter->end && (reporter->end - reporter->first >= MOST_PENDING ||
                                          clock_real() - reporter->first_since > LONGEST_DELAY);
  if (is_behind) print_backlog(&reporter->instrument, NULL);
  return !is_behind && !is_ending(reporter->instrument.loop);
}

static bool take_report(lua_State *L, const Report *details, const char *text) {
  Reporter *reporter = reporter_of(L);
  if (reporter == NULL || !lua_checkstack(L, FAILURE + 1)) return false;
  /* The function may itself be what is stuck. */
  const Task *task = reporter->task;
  if (details->kind == REPORT_STUCK && task != NULL && task_is_stuck(task)) {
    print_backlog(&reporter->instrument, NULL);
    return false;
  }
  if (!can_deliver(reporter) || is_from_function(L, reporter)) return false;
  lua_pushcfunction(L, add_entry);
  lua_pushlightuserdata(L, (void *)details);
  lua_pushlightuserdata(L, (void *)text);
  lua_pushvalue(L, details->failure != 0 ? details->failure : -1);
  bool is_taken = lua_pcall(L, FAILURE, 0, 0) == LUA_OK;
  if (!is_taken) lua_pop(L, 1);
  instrument_ask_attention(reporter->instrument.loop);
  return is_taken;
}

/* The task that delivers. */

/* The entry with that key is gone if it was printed meanwhile. */
static void settle(lua_State *L, Reporter *reporter, int status, lua_Integer key) {
  bool has_failed = status != LUA_OK && status != LUA_YIELD;
  if (key == reporter->first) (has_failed ? print_first : drop_first)(L, reporter);
  if (!has_failed) return;
  if (failure_is_cancellation(L, reporter->instrument.loop, -1)) lua_error(L);
  failure_resolve(L, 1);
  failure_print(L, -1, "the function given to lull.on_report raised this");
}

/* `key` is that of the entry whose call has just ended, or negative. */
static int deliver(lua_State *L, int status, lua_KContext key) {
  Reporter *reporter = reporter_of(L);
  if (key >= 0) settle(L, reporter, status, key);
  while (reporter->first < reporter->end) {
    lua_settop(L, 0);
    failure_push_handler(L, true);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &function_key) == LUA_TNIL) break;
    push_first(L, reporter, ENTRY_LOCALS);
    task_set_locals(L, reporter->instrument.loop);
    push_first(L, reporter, ENTRY_REPORT);
    key = (lua_KContext)reporter->first;
    settle(L, reporter, lua_pcallk(L, 1, 0, 1, key, deliver), key);
  }
  print_backlog(&reporter->instrument, NULL);
  return 0;
}

static int run_task(lua_State *L) { return deliver(L, LUA_OK, -1); }

static bool on_task_end(Clause *clause) {
  Reporter *reporter = clause->subject;
  reporter->task = NULL;
  instrument_ask_attention(reporter->instrument.loop);
  return false;
}

static int spawn_task(lua_State *L) {
  static const WaitKind kind = {.observe = on_task_end};
  Reporter *reporter = reporter_of(L);
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "on_report");
  lua_setfield(L, -2, "name");
  lua_pushcfunction(L, run_task);
  Task *task = tasks_spawn(L, loop_root(reporter->instrument.loop), 1);
  wait_observe(&task->awaiters, &reporter->task_end, &kind, reporter);
  reporter->task = task;
  return 0;
}

static void on_attention(Instrument *instrument, Task *task) {
  Reporter *reporter = (Reporter *)instrument;
  if (reporter->first == reporter->end) return;
  if (!can_deliver(reporter)) print_backlog(instrument, task);
  if (reporter->task != NULL || reporter->first == reporter->end) return;
  lua_State *L = loop_scratch(instrument->loop);
  lua_pushcfunction(L, spawn_task);
  if (lua_pcall(L, 0, 0, 0) == LUA_OK) return;
  lua_pop(L, 1);
  print_backlog(instrument, task);
}

static void on_stop(Instrument *instrument, Task *none) {
  Reporter *reporter = (Reporter *)instrument;
  if (reporter->task != NULL) list_remove(&reporter->task_end.link);
  print_backlog(instrument, none);
}

static const InstrumentKind reporter_kind = {
    sizeof(Reporter),
    {[EVENT_ATTENTION] = on_attention, [EVENT_EXIT] = print_backlog, [EVENT_STOP] = on_stop}};

void reporter_attach(lua_State *L, Loop *loop) { instrument_attach(L, loop, &reporter_kind); }

static int on_report(lua_State *L) {
  lua_settop(L, 1);
  if (!lua_isnil(L, 1)) argument_callable(L, 1);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &function_key);
  lua_pushvalue(L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &function_key);
  reports_set_sink(loop_of(L), lua_isnil(L, 1) ? NULL : take_report);
  return 1;
}

void register_reporter(lua_State *L) {
  static const luaL_Reg functions[] = {{"on_report", on_report}, {NULL, NULL}};
  functions_register(L, functions);
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &backlog_key);
}

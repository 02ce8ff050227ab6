#include "runtime/diagnostics/time_limit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/report.h"
#include "runtime/base/text.h"
#include "runtime/diagnostics/dump.h"
#include "runtime/diagnostics/interrupt.h"
#include "runtime/platform/ending.h"
#include "runtime/scheduler/cancel.h"
#include "runtime/scheduler/instrument.h"

/* What is shielded is cancelled after this, and again after each further such time. */
#define CLEANUP_TIME (2 * SECOND)

/* From the end of the time. */
#define PROCESS_ENDS (10 * SECOND)

static const char dump_key = 0;

/* The whole run is stopped in the way that a console stops one line. */
typedef struct TimeLimit {
  Instrument instrument;
  RemoteLine line;
  Check check;
  Nanoseconds end, shields_end; /* both real; the second is 0 until the run is cancelled */
  char name[200];
} TimeLimit;

static int keep_dump(lua_State *L) {
  dump_push(L, loop_find(L));
  lua_rawsetp(L, LUA_REGISTRYINDEX, &dump_key);
  return 0;
}

static void before_cancel(RemoteLine *line) {
  TimeLimit *limit = CONTAINER_OF(line, TimeLimit, line);
  Nanoseconds now = clock_real();
  if (now < limit->shields_end) return;
  bool is_first = limit->shields_end == 0;
  limit->shields_end = now + CLEANUP_TIME;
  if (!is_first) {
    scope_cancel_through_shields(line->scope);
    return;
  }
  lua_State *L = loop_scratch(limit->instrument.loop);
  lua_pushcfunction(L, keep_dump);
  if (lua_pcall(L, 0, 0, 0) != LUA_OK) lua_pop(L, 1);
}

static _Noreturn void give_up(const TimeLimit *limit) {
  if (ftrylockfile(stdout) == 0) (void)fflush(stdout);
  report("'%s' is out of time, and cannot be cancelled; exiting", limit->name);
  ending_exit(EXIT_FAILURE);
}

static Nanoseconds check_time(Check *check, Nanoseconds now) {
  TimeLimit *limit = CONTAINER_OF(check, TimeLimit, check);
  if (now < limit->end) return limit->end - now;
  if (now - limit->end >= PROCESS_ENDS) give_up(limit);
  Loop *loop = limit->instrument.loop;
  if (!limit->line.is_stopped) watchdog_wake(check->watchdog);
  interrupt_stop_line(&limit->line);
  instrument_ask_attention(loop);
  inbox_wake_loop(loop_inbox(loop));
  return CLEANUP_TIME / 8;
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  TimeLimit *limit = (TimeLimit *)instrument;
  watchdog_remove(&limit->check);
  interrupt_forget_line(&limit->line);
}

void time_limit_attach(lua_State *L, Loop *loop, Nanoseconds duration, const char *name) {
  static const InstrumentKind kind = {sizeof(TimeLimit), {[EVENT_STOP] = on_stop}};
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &dump_key);
  TimeLimit *limit = instrument_attach(L, loop, &kind);
  text_fit(limit->name, sizeof limit->name, sizeof limit->name, name, strlen(name));
  limit->end = nanoseconds_add(clock_real(), duration);
  limit->check = (Check){.run = check_time, .runs_while_idle = true};
  interrupt_watch_line(loop, &limit->line, &loop_root(loop)->block.scope, -1);
  limit->line.before_cancel = before_cancel;
  watchdog_add(limit->line.check.watchdog, &limit->check);
}

void time_limit_push_dump(lua_State *L) { lua_rawgetp(L, LUA_REGISTRYINDEX, &dump_key); }

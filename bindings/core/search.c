/* "native.search": what lull.explore and the helper for busted need. */
#include <lauxlib.h>
#include <stdlib.h>

#include "bindings/core/arguments.h"
#include "bindings/core/function.h"
#include "bindings/core/openers.h"
#include "runtime/diagnostics/time_limit.h"
#include "runtime/scheduler/reports.h"
#include "runtime/scheduler/wait.h"
#include "runtime/search/shrink.h"

typedef struct Function {
  Subject subject;
  lua_State *L; /* which has call_with_choices and the function on top */
} Function;

/* The fork needs a poller of its own, or it would change what its parent is watching. */
static int run_function(Subject *subject, const char *choices) {
  lua_State *L = CONTAINER_OF(subject, Function, subject)->L;
  uv_loop_t *uv = loop_uv(loop_find(L));
  if (uv != NULL && uv_loop_fork(uv) != 0) return EXIT_SUCCESS;
  lua_pushlightuserdata(L, (void *)choices);
  if (lua_pcall(L, 2, 1, 0) != LUA_OK || lua_type(L, -1) != LUA_TSTRING) return EXIT_SUCCESS;
  trial_note_failure(lua_tostring(L, -1));
  return EXIT_FAILURE;
}

static int call_with_choices(lua_State *L) {
  lua_pushstring(L, lua_touserdata(L, 2));
  lua_remove(L, 2);
  lua_call(L, 1, 1);
  return 1;
}

static void push_unless_empty(lua_State *L, const char *text) {
  lua_pushstring(L, *text != '\0' ? text : NULL);
}

/* Takes a function that makes a run under the given choices, and returns its error message if it
 * fails. Returns the story and the choices, each of which may be nil. The loop must be stopped. */
static int shrink_function(lua_State *L) {
  lua_settop(L, 1);
  lua_pushcfunction(L, call_with_choices);
  lua_insert(L, 1);
  Function function = {.subject.run = run_function, .L = L};
  Shrunk result;
  shrink(&function.subject, &result);
  push_unless_empty(L, result.story);
  push_unless_empty(L, result.choices);
  return 2;
}

static int goes_beyond_shuffle(lua_State *L) {
  lua_pushboolean(L, choices_go_beyond_shuffle(luaL_checkinteger(L, 1)));
  return 1;
}

static int are_choices(lua_State *L) {
  lua_pushboolean(L, departures_are_valid(luaL_checkstring(L, 1)));
  return 1;
}

static int has_ready_task(lua_State *L) {
  lua_pushboolean(L, loop_has_ready_task(loop_of(L)));
  return 1;
}

/* Makes the present run strict about all but stalls, which depend on the machine. */
static int be_strict(lua_State *L) {
  reports_make_fatal(wait_check(L)->loop, EVERY_REPORT & ~(1U << REPORT_STALL));
  return 0;
}

static int limit_time(lua_State *L) {
  Nanoseconds duration = nanoseconds_from_seconds(luaL_checknumber(L, 1));
  time_limit_attach(L, wait_check(L)->loop, duration, luaL_checkstring(L, 2));
  return 0;
}

static int dump_at_limit(lua_State *L) {
  time_limit_push_dump(L);
  return 1;
}

int open_search(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"shrink", shrink_function},      {"goes_beyond_shuffle", goes_beyond_shuffle},
      {"are_choices", are_choices},     {"has_ready_task", has_ready_task},
      {"be_strict", be_strict},         {"limit_time", limit_time},
      {"dump_at_limit", dump_at_limit}, {NULL, NULL}};
  luaL_newlibtable(L, functions);
  functions_register(L, functions);
  return 1;
}

#include "runtime/scheduler/failure.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/reports.h"
#include "runtime/scheduler/task.h"

/* Of an error that is a table without a message, this many fields are printed. */
#define MOST_FIELDS 8

/* A record is a userdata with these user values. All but the first may be nil. */
enum {
  RECORD_ERROR = 1,
  RECORD_FRAMES, /* text */
  RECORD_ORIGIN, /* text about the task */
  RECORD_TASK,
  RECORD_LOCALS, /* the task-local values where it was raised */
  RECORD_VALUES = RECORD_LOCALS
};

typedef struct Record {
  const char *tag;
  bool printed;
} Record;

static const char record_tag = 0;
static const char generator_exit_key = 0;

static Record *test_record(lua_State *L, int index) {
  Record *record = lua_touserdata(L, index);
  bool fits = record != NULL && lua_rawlen(L, index) == sizeof *record;
  return fits && record->tag == &record_tag ? record : NULL;
}

static void push_origin(lua_State *L) {
  const Loop *loop = loop_find(L);
  lua_pushnil(L);
  if (loop == NULL || loop->current == NULL) return;
  int origin = lua_gettop(L);
  task_push(L, loop->current);
  const char *site = task_push_spawn_site(L, origin + 1);
  if (site != NULL) {
    lua_pushfstring(L, "\n  in task '%s', spawned at %s", task_push_name(L, origin + 1), site);
    lua_replace(L, origin);
  }
  lua_settop(L, origin);
}

/* Replaces the error on top by a new record of it. */
static void wrap_error(lua_State *L) {
  Record *record = lua_newuserdatauv(L, sizeof *record, RECORD_VALUES);
  *record = (Record){.tag = &record_tag};
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, RECORD_ERROR);
  push_origin(L);
  lua_setiuservalue(L, -2, RECORD_ORIGIN);
  const Loop *loop = loop_find(L);
  if (loop == NULL || loop->current == NULL) return;
  task_push(L, loop->current);
  lua_setiuservalue(L, -2, RECORD_TASK);
  task_push_locals(L, loop);
  lua_setiuservalue(L, -2, RECORD_LOCALS);
}

/* Adds the stack of `L`, from `level` on, to the frames on top, and pops them into the record. */
static void set_frames(lua_State *L, int level) {
  traceback_push_frames(L, L, level);
  lua_concat(L, 2);
  lua_setiuservalue(L, -2, RECORD_FRAMES);
}

void failure_push_remote(lua_State *L) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_insert(L, -2);
  wrap_error(L);
  lua_insert(L, -2);
  set_frames(L, 0);
}

void failure_continue(lua_State *L) {
  if (test_record(L, -2) == NULL) {
    lua_remove(L, -2);
    return;
  }
  lua_setiuservalue(L, -2, RECORD_ERROR);
  if (lua_getiuservalue(L, -1, RECORD_FRAMES) == LUA_TSTRING)
    set_frames(L, 0);
  else
    lua_pop(L, 1);
}

void failure_push_error(lua_State *L, int index) {
  if (test_record(L, index) != NULL)
    lua_getiuservalue(L, index, RECORD_ERROR);
  else
    lua_pushvalue(L, index);
}

static void push_part(lua_State *L, int index, int part) {
  if (test_record(L, index) != NULL)
    lua_getiuservalue(L, index, part);
  else
    lua_pushnil(L);
}

void failure_push_traceback(lua_State *L, int index) { push_part(L, index, RECORD_FRAMES); }

void failure_push_task(lua_State *L, int index) { push_part(L, index, RECORD_TASK); }

void failure_push_locals(lua_State *L, int index) { push_part(L, index, RECORD_LOCALS); }

/* The record stays on the stack of the raising function, where a message handler finds it. */
void failure_raise(lua_State *L) {
  failure_push_error(L, -1);
  lua_error(L);
  __builtin_unreachable();
}

bool failure_push_raised(lua_State *L, lua_State *thread, int level) {
  lua_Debug frame;
  if (!lua_getstack(thread, level, &frame) || !lua_checkstack(thread, 1)) return false;
  if (!lua_getinfo(thread, "S", &frame) || *frame.what != 'C') return false;
  int found = 0;
  for (int slot = 1; lua_getlocal(thread, &frame, slot) != NULL; slot++) {
    if (test_record(thread, -1) != NULL) found = slot;
    lua_pop(thread, 1);
  }
  if (found == 0) return false;
  lua_getlocal(thread, &frame, found);
  lua_xmove(thread, L, 1);
  return true;
}

void failure_push_generator_exit(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &generator_exit_key) != LUA_TNIL) return;
  lua_pop(L, 1);
  error_object_push(L, "cancelled", "cancelled because the generator was closed");
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &generator_exit_key);
}

bool failure_is_generator_exit(lua_State *L, int index) {
  if (!lua_istable(L, index)) return false;
  index = lua_absindex(L, index);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &generator_exit_key);
  bool same = lua_rawequal(L, index, -1);
  lua_pop(L, 1);
  return same;
}

bool failure_is_cancellation(lua_State *L, const Loop *loop, int index) {
  if (loop == NULL || !error_object_is(L, index)) return false;
  return (loop->current != NULL && scope_of_cancellation(L, loop->current->scope, index) != NULL) ||
         failure_is_generator_exit(L, index);
}

static bool holds_error(lua_State *L, int record, int error) {
  if (test_record(L, record) == NULL) return false;
  error = lua_absindex(L, error);
  lua_getiuservalue(L, record, RECORD_ERROR);
  bool same = lua_rawequal(L, -1, error);
  lua_pop(L, 1);
  return same;
}

static void push_record(lua_State *L, int error, bool with_stack) {
  if (failure_push_raised(L, L, 1)) {
    if (holds_error(L, -1, error)) return;
    lua_pop(L, 1);
  }
  lua_pushvalue(L, error);
  wrap_error(L);
  if (!with_stack) return;
  lua_pushliteral(L, "");
  set_frames(L, 1);
}

/* The work of a message handler, whose stack holds the error and then the record that the handler
 * made earlier, or nil. An earlier one means that a `<close>` handler has raised while that error
 * was unwinding. Leaves the error to go on with; and a new record, if it returns true. */
static bool handle(lua_State *L, const Loop *loop, bool with_stack) {
  bool is_unwinding = !lua_isnil(L, 2);
  if (failure_is_cancellation(L, loop, 1)) {
    if (is_unwinding) failure_push_error(L, 2);
    if (is_unwinding) lua_replace(L, 1);
  } else if (!holds_error(L, 2, 1)) {
    if (is_unwinding) failure_print(L, 2, "an error in a <close> handler has replaced it");
    push_record(L, 1, with_stack);
    lua_replace(L, 2);
    return true;
  }
  lua_pop(L, 1);
  return false;
}

int failure_scope_handler(lua_State *L) {
  const Loop *loop = loop_find(L);
  if (loop->current == NULL) return 1;
  int *slot = &loop->current->scope->failure;
  if (*slot != 0)
    lua_rawgeti(L, LUA_REGISTRYINDEX, *slot);
  else
    lua_pushnil(L);
  if (!handle(L, loop, true)) return 1;
  if (*slot != 0)
    lua_rawseti(L, LUA_REGISTRYINDEX, *slot);
  else
    *slot = luaL_ref(L, LUA_REGISTRYINDEX);
  return 1;
}

static int own_handler(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  if (handle(L, loop_find(L), lua_toboolean(L, lua_upvalueindex(2))))
    lua_replace(L, lua_upvalueindex(1));
  return 1;
}

void failure_push_handler(lua_State *L, bool with_stack) {
  lua_pushnil(L);
  lua_pushboolean(L, with_stack);
  lua_pushcclosure(L, own_handler, 2);
}

/* Chooses between the error and, above it, the handler's record. They differ after an error that
 * calls no handler: memory has run out, or the handler itself has overflowed the stack. */
static void keep_one(lua_State *L) {
  if (holds_error(L, -1, -2)) {
    lua_replace(L, -2);
    return;
  }
  if (test_record(L, -1) != NULL) failure_print(L, -1, "a later error has replaced it");
  lua_pop(L, 1);
}

void failure_resolve_scope(lua_State *L, Scope *scope) {
  if (scope->failure == 0) return;
  lua_rawgeti(L, LUA_REGISTRYINDEX, scope->failure);
  luaL_unref(L, LUA_REGISTRYINDEX, scope->failure);
  scope->failure = 0;
  keep_one(L);
}

void failure_resolve(lua_State *L, int handler) {
  lua_getupvalue(L, handler, 1);
  keep_one(L);
}

/* Describes the table at index 1 by its first few plain fields. False if it has none. */
static bool push_fields(lua_State *L) {
  enum { TEXT = 2, KEY, VALUE };
  lua_settop(L, 1);
  lua_pushliteral(L, "(error object is a table value) {");
  int count = 0;
  for (lua_pushnil(L); count <= MOST_FIELDS && lua_next(L, 1); lua_settop(L, KEY)) {
    if (!lua_isstring(L, KEY) || !(lua_isstring(L, VALUE) || lua_isboolean(L, VALUE))) continue;
    const char *text = lua_tostring(L, TEXT), *comma = count > 0 ? "," : "";
    const char *key = luaL_tolstring(L, KEY, NULL), *value = luaL_tolstring(L, VALUE, NULL);
    lua_pushfstring(L, count++ < MOST_FIELDS ? "%s%s %s = %s" : "%s%s ...", text, comma, key,
                    value);
    lua_replace(L, TEXT);
  }
  lua_pushfstring(L, "%s }", lua_tostring(L, TEXT));
  return count > 0;
}

static int call_tostring(lua_State *L) {
  if (lua_isstring(L, 1) || luaL_getmetafield(L, 1, "__tostring") != LUA_TNIL) {
    luaL_tolstring(L, 1, NULL);
    return 1;
  }
  if (!lua_istable(L, 1)) return 0;
  return lua_getfield(L, 1, "message") == LUA_TSTRING || push_fields(L);
}

const char *failure_push_message(lua_State *L, int index) {
  luaL_checkstack(L, 3, NULL);
  failure_push_error(L, index);
  lua_pushcfunction(L, call_tostring);
  lua_pushvalue(L, -2);
  if (lua_pcall(L, 1, 1, 0) != LUA_OK || lua_isnil(L, -1)) {
    lua_pop(L, 1);
    lua_pushfstring(L, "(error object is a %s value)", luaL_typename(L, -1));
  }
  lua_remove(L, -2);
  return lua_tostring(L, -1);
}

/* Finds the first "\n\tfile:line: in" among the frames. */
static void locate(lua_State *L, const char *frames, Report *details) {
  for (const char *frame = frames; (frame = strstr(frame, "\n\t")) != NULL;) {
    const char *end = strstr(frame += 2, ": in "), *colon = end;
    while (colon != NULL && colon > frame && *--colon != ':') continue;
    if (colon == NULL || *colon != ':' || memchr(frame, '\n', (size_t)(end - frame))) continue;
    details->file = lua_pushlstring(L, frame, (size_t)(colon - frame));
    details->line = (int)strtol(colon + 1, NULL, 10);
    return;
  }
}

static int print_protected(lua_State *L) {
  const char *remark = lua_touserdata(L, 2), *message = failure_push_message(L, 1);
  push_part(L, 1, RECORD_ORIGIN);
  push_part(L, 1, RECORD_FRAMES);
  const char *origin = luaL_optstring(L, -2, ""), *frames = luaL_optstring(L, -1, "");
  Report details = {.kind = REPORT_FAILURE, .failure = 1};
  locate(L, frames, &details);
  reports_send(L, loop_find(L), &details, "%s%s%s%s%s%s", message, origin,
               remark != NULL ? "\n  " : "", remark != NULL ? remark : "",
               *frames != '\0' ? "\nstack traceback:" : "", frames);
  return 0;
}

bool failure_print(lua_State *L, int index, const char *remark) {
  Record *record = test_record(L, index);
  if (record != NULL && record->printed) return false;
  if (record != NULL) record->printed = true;
  index = lua_absindex(L, index);
  if (lua_checkstack(L, 3)) {
    lua_pushcfunction(L, print_protected);
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, (void *)remark);
    if (lua_pcall(L, 2, 0, 0) == LUA_OK) return true;
    lua_pop(L, 1);
  }
  reports_send(NULL, loop_find(L), &(Report){.kind = REPORT_FAILURE}, "%s",
               lua_type(L, index) == LUA_TSTRING ? lua_tostring(L, index)
                                                 : "an error, with no memory left to print it");
  return true;
}

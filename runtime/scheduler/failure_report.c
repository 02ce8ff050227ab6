/* The part of failure.h that makes text of a failure. */
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/reports.h"
#include "runtime/scheduler/task.h"

/* Of an error that is a table without a message, this many fields are printed. */
#define MOST_FIELDS 8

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

/* Leaves values on the stack. */
static const char *describe_task(lua_State *L, int failure) {
  failure_push_task(L, failure);
  int task = lua_gettop(L);
  const char *site = lua_isnil(L, task) ? NULL : task_push_spawn_site(L, task);
  if (site == NULL) return "";
  return lua_pushfstring(L, "\n  in task '%s', spawned at %s", task_push_name(L, task), site);
}

/* Leaves values on the stack, with the text on top. */
static const char *describe(lua_State *L, int index, const char *remark, Report *details) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  const char *message = failure_push_message(L, index), *notes = failure_push_notes(L, index);
  const char *origin = describe_task(L, index);
  failure_push_traceback(L, index);
  const char *frames = luaL_optstring(L, -1, "");
  locate(L, frames, details);
  return lua_pushfstring(L, "%s%s%s%s%s%s%s", message, notes, origin, remark != NULL ? "\n  " : "",
                         remark != NULL ? remark : "", *frames != '\0' ? "\nstack traceback:" : "",
                         frames);
}

const char *failure_push_text(lua_State *L, int index, const char *remark) {
  int top = lua_gettop(L);
  describe(L, lua_absindex(L, index), remark, &(Report){0});
  lua_replace(L, top + 1);
  lua_settop(L, top + 1);
  return lua_tostring(L, -1);
}

static int print_protected(lua_State *L) {
  Report details = {.kind = REPORT_FAILURE, .failure = 1};
  const char *text = describe(L, 1, lua_touserdata(L, 2), &details);
  reports_send(L, loop_find(L), &details, "%s", text);
  return 0;
}

bool failure_print(lua_State *L, int index, const char *remark) {
  if (failure_was_printed(L, index)) return false;
  failure_mark_printed(L, index);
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

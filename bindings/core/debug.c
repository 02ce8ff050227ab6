/* The debug library, as it is once lull is loaded. A coroutine that lull protects has a frame more
 * than Lua's own, and is unwound when it fails. These functions show it as Lua would have. */
#include <limits.h>
#include <string.h>

#include "bindings/core/object.h"
#include "bindings/core/overrides.h"
#include "bindings/core/resume.h"
#include "runtime/base/snapshot.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/failure.h"

/* How many frames a message handler may put above the one that raised. */
#define MOST_HANDLER_FRAMES 4

/* Whether `level` is an outermost frame that Lua would not have. Its interpreter has one frame in C
 * under the script; the command has two, if it has run other code first. */
static bool is_extra_frame(lua_State *L, lua_State *thread, int level) {
  const Group *root = loop_root(loop_of(L));
  if (root == NULL || root->main == NULL || root->main->thread != thread)
    return resume_is_protector(thread, level);
  lua_Debug frame;
  return !lua_getstack(thread, level + 1, &frame) && lua_getstack(thread, level - 1, &frame) &&
         lua_getinfo(thread, "S", &frame) && *frame.what == 'C';
}

/* Pushes the stack at which a protected coroutine failed, if it did. */
static bool push_last_stack(lua_State *L, lua_State *thread) {
  if (lua_status(thread) == LUA_OK || lua_status(thread) == LUA_YIELD) return false;
  if (!resume_is_protector(thread, 0) || !failure_push_raised(L, thread, 0)) return false;
  failure_push_snapshot(L, -1);
  lua_remove(L, -2);
  if (!lua_isnil(L, -1)) return true;
  lua_pop(L, 1);
  return false;
}

/* The arguments from `message` on are those of debug.traceback. */
static void push_protected_traceback(lua_State *L, lua_State *thread, int message) {
  const char *text = lua_tostring(L, message);
  int level = (int)luaL_optinteger(L, message + 1, thread == L ? 1 : 0);
  bool has_failed = push_last_stack(L, thread);
  if (!has_failed) snapshot_take(L, thread, level);
  lua_pushfstring(L, text != NULL ? "%s\nstack traceback:" : "stack traceback:", text);
  snapshot_push_plain_frames(L, -2, has_failed ? level : 0);
  lua_concat(L, 2);
}

/* In a message handler, adds to the text on top what lull knows of the error: its notes, and the
 * stack of the task or block from which it first came. */
static void add_origin(lua_State *L) {
  int text = lua_gettop(L), level = 0;
  while (level <= MOST_HANDLER_FRAMES && !failure_push_raised(L, L, level)) level++;
  if (level <= MOST_HANDLER_FRAMES && !failure_is_plain(L, -1)) {
    failure_push_traceback(L, -1);
    const char *frames = lua_tostring(L, -1), *notes = failure_push_notes(L, -2);
    lua_pushvalue(L, text);
    lua_pushfstring(L, frames != NULL ? "%s\nfirst raised at:%s" : "%s", notes, frames);
    lua_concat(L, 2);
    lua_replace(L, text);
  }
  lua_settop(L, text);
}

static int traceback(lua_State *L) {
  int message = lua_isthread(L, 1) ? 2 : 1;
  lua_State *thread = message == 2 ? lua_tothread(L, 1) : L;
  bool is_text = lua_isstring(L, message) || lua_isnoneornil(L, message);
  if (is_text && is_extra_frame(L, thread, traceback_count_levels(thread) - 1))
    push_protected_traceback(L, thread, message);
  else if (overrides_call_original(L) != 1)
    return lua_gettop(L);
  if (thread == L && lua_type(L, -1) == LUA_TSTRING) add_origin(L);
  return 1;
}

/* Gives what debug.getinfo(thread, level, what) would have, from the snapshot on top. */
static int get_past_info(lua_State *L, int level) {
  const char *what = lua_gettop(L) > 3 ? luaL_optstring(L, 3, "flnSrtu") : "flnSrtu";
  lua_Debug frame;
  if (!snapshot_push_function(L, -1, level, &frame)) {
    luaL_pushfail(L);
    return 1;
  }
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_insert(L, -2);
  lua_pushstring(L, what);
  lua_call(L, 2, 1);
  if (strchr(what, 'l') != NULL) field_set_integer(L, "currentline", frame.currentline);
  if (strchr(what, 't') != NULL) {
    lua_pushboolean(L, frame.istailcall);
    lua_setfield(L, -2, "istailcall");
  }
  if (strchr(what, 'n') != NULL) {
    lua_pushstring(L, frame.name);
    lua_setfield(L, -2, "name");
    lua_pushstring(L, frame.namewhat);
    lua_setfield(L, -2, "namewhat");
  }
  return 1;
}

static int get_info(lua_State *L) {
  int position = lua_isthread(L, 1) ? 2 : 1, is_level = 0;
  lua_State *thread = position == 2 ? lua_tothread(L, 1) : L;
  int level = (int)lua_tointegerx(L, position, &is_level);
  if (is_level && push_last_stack(L, thread)) return get_past_info(L, level);
  if (!is_level || level < 0 || level == INT_MAX || !is_extra_frame(L, thread, level))
    return overrides_call_original(L);
  luaL_pushfail(L);
  return 1;
}

const luaL_Reg debug_overrides[] = {{"traceback", traceback}, {"getinfo", get_info}, {NULL, NULL}};

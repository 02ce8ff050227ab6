#include "runtime/scheduler/cleanup.h"

#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

#include "runtime/base/traceback.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/reports.h"
#include "runtime/scheduler/task.h"

/* How far above a wait to look for a `<close>` handler. */
#define MOST_LEVELS 64

/* Keys of the registry. */
static const char pcall_key = 0, xpcall_key = 0;

void cleanup_open(lua_State *L) {
  lua_pushglobaltable(L);
  lua_pushliteral(L, "pcall");
  lua_rawget(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &pcall_key);
  lua_pushliteral(L, "xpcall");
  lua_rawget(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &xpcall_key);
  lua_pop(L, 1);
}

void cleanup_find_site(lua_State *L, Site *site) {
  lua_Debug frame;
  *site = (Site){0};
  if (!traceback_find_caller(L, 1, &frame)) return;
  memcpy(site->file, frame.short_src, strlen(frame.short_src));
  site->line = frame.currentline;
}

/* Leaves values on the stack. A strict run counts every warning. */
static bool is_repeated(lua_State *L, const Loop *loop, const char *place) {
  if (loop->root == NULL || reports_are_fatal(loop, REPORT_WARNING)) return false;
  lua_rawgeti(L, LUA_REGISTRYINDEX, loop->root->slot);
  if (lua_getiuservalue(L, -1, GROUP_WARNED) == LUA_TNIL) {
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, -4, GROUP_WARNED);
  }
  if (lua_getfield(L, -1, place) != LUA_TNIL) return true;
  lua_pushboolean(L, true);
  lua_setfield(L, -3, place);
  return false;
}

void cleanup_warn(lua_State *L, Loop *loop, const Site *site, const char *text) {
  if (loop->is_abandoned || loop->is_closed) return;
  int top = lua_gettop(L);
  const char *place = *site->file ? lua_pushfstring(L, "%s:%d", site->file, site->line) : "?";
  Report details = {.kind = REPORT_WARNING, .file = *site->file ? site->file : NULL};
  details.line = site->line;
  if (!is_repeated(L, loop, place)) reports_send(L, loop, &details, "warning: %s: %s", place, text);
  lua_settop(L, top);
}

/* What a frame does with an error. */
typedef enum Catcher { CATCHER_NONE, CATCHER_LULL, CATCHER_PCALL, CATCHER_XPCALL } Catcher;

static bool is_registered(lua_State *L, const char *key) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, key);
  bool same = lua_rawequal(L, -1, -2);
  lua_pop(L, 1);
  return same;
}

/* For a frame in C. lull's own protected calls have their message handler in one of the first
 * slots. Leaves values on the stack. */
static Catcher catcher_of(lua_State *L, lua_Debug *frame) {
  for (int slot = 1; slot <= 2 && lua_getlocal(L, frame, slot) != NULL; slot++)
    if (failure_is_handler(lua_tocfunction(L, -1))) return CATCHER_LULL;
  lua_getinfo(L, "f", frame);
  if (is_registered(L, &pcall_key)) return CATCHER_PCALL;
  return is_registered(L, &xpcall_key) ? CATCHER_XPCALL : CATCHER_NONE;
}

static bool has_slot(lua_State *L, const lua_Debug *frame, int slot) {
  if (lua_getlocal(L, frame, slot) == NULL) return false;
  lua_pop(L, 1);
  return true;
}

static int count_slots(lua_State *L, const lua_Debug *frame) {
  int present = 0, absent = 1;
  for (; has_slot(L, frame, absent); absent *= 2) present = absent;
  while (absent - present > 1) {
    int middle = (present + absent) / 2;
    *(has_slot(L, frame, middle) ? &present : &absent) = middle;
  }
  return present;
}

/* Whether `callee` is a `<close>` handler that runs while an error unwinds to `catcher`. If so,
 * that error is on top; either way values are left on the stack.
 *
 * Lua has dropped the frames in between by then, so their slots count as the catcher's. The last
 * two are the closing value and the error. A handler that takes `...` adds itself and its two
 * arguments. */
static bool push_unwinding_error(lua_State *L, const lua_Debug *catcher, lua_Debug *callee) {
  enum { VARARG_SLOTS = 3, LEAST_SLOT = 3 };
  lua_getinfo(L, "Sutf", callee);
  bool has_moved = callee->isvararg && *callee->what != 'C';
  int last = count_slots(L, catcher), function = lua_gettop(L);
  /* After a tail call the function is another, which may have any number of arguments. */
  int most = !has_moved ? 0 : callee->istailcall ? LUA_MINSTACK : VARARG_SLOTS;
  for (int added = has_moved; added <= most && last - added - 1 >= LEAST_SLOT; added++) {
    int error = last - added;
    lua_settop(L, function);
    if (has_moved && !(lua_getlocal(L, catcher, error + 1) && lua_rawequal(L, -1, function)))
      continue;
    lua_getlocal(L, catcher, error - 1);
    if (luaL_getmetafield(L, -1, "__close") == LUA_TNIL) continue;
    if (callee->istailcall || lua_rawequal(L, -1, function)) return lua_getlocal(L, catcher, error);
  }
  return false;
}

/* Whether the value on top may be what a message handler made of the cancellation. */
static bool may_be_cancellation(lua_State *L, const Task *task) {
  return task->raises > 0 &&
         (lua_type(L, -1) != LUA_TSTRING || strstr(lua_tostring(L, -1), "cancelled") != NULL);
}

/* lull's own catchers restore the error on top, but Lua's have no way to. */
static void print_if_lost(lua_State *L, const Loop *loop, Catcher catcher) {
  if (catcher == CATCHER_LULL || failure_is_cancellation(L, loop, -1)) return;
  if (catcher == CATCHER_XPCALL && may_be_cancellation(L, loop->current)) return;
  lua_pushliteral(L, "");
  failure_push_remote(L);
  failure_print(L, -1, "a cancellation in a <close> handler has replaced it, and pcall gets that");
}

static void warn_of_handler(lua_State *L, Loop *loop) {
  Site site;
  cleanup_find_site(L, &site);
  cleanup_warn(L, loop, &site,
               "this wait in a <close> handler was cancelled, so the cleanup did not finish"
               "\n  use lull.defer or lull.shield, where cleanup can wait");
}

static bool is_closing(lua_State *L, lua_Debug *frame) {
  lua_getinfo(L, "n", frame);
  return *frame->namewhat == 'm' && strcmp(frame->namewhat, "metamethod") == 0 &&
         strstr(frame->name, "close") != NULL;
}

/* Walks up to the first catcher. If that is lull's, the walk goes on from there when it raises the
 * cancellation again. A handler with no frame of the user's knows how to be cancelled. */
static void check_frames(lua_State *L, Loop *loop) {
  lua_Debug frames[2];
  bool has_user = false, is_cut_short = false;
  for (int level = 0, top = lua_gettop(L); level < MOST_LEVELS; level++, lua_settop(L, top)) {
    lua_Debug *frame = &frames[level % 2], *callee = &frames[(level + 1) % 2];
    if (!lua_getstack(L, level, frame)) break;
    if (level == 0) continue;
    lua_getinfo(L, "S", frame);
    Catcher catcher = *frame->what == 'C' ? catcher_of(L, frame) : CATCHER_NONE;
    if (catcher != CATCHER_NONE) {
      if (!push_unwinding_error(L, frame, callee)) break;
      is_cut_short = has_user;
      print_if_lost(L, loop, catcher);
      break;
    }
    has_user |= traceback_is_users(frame);
    is_cut_short |= has_user && is_closing(L, frame);
  }
  if (is_cut_short) warn_of_handler(L, loop);
}

void cleanup_check(lua_State *L, Loop *loop) {
  if (loop->current == NULL || !task_is_cancelled(loop->current)) return;
  if (!lua_checkstack(L, LUA_MINSTACK) || !failure_is_cancellation(L, loop, -1)) return;
  int top = lua_gettop(L);
  check_frames(L, loop);
  lua_settop(L, top);
}

#include "runtime/diagnostics/stall_sample.h"

#include <dlfcn.h>
#include <lauxlib.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/base/traceback.h"

#define MOST_CALLERS 4

/* The search for a function's name gives up on a module with more fields than this. */
#define MOST_FIELDS 2000

/* Finding a frame takes time in proportion to its level. */
#define DEEPEST_LEVEL 100

#define SET(field, ...) ((void)snprintf(field, sizeof(field), __VA_ARGS__))
#define APPEND(field, ...) text_append(field, sizeof(field), __VA_ARGS__)

void site_find(lua_State *L, Site *site) {
  lua_Debug frame;
  site->line = site->function_line = 0;
  site->chunk[0] = site->path[0] = '\0';
  if (L == NULL || !traceback_find_caller(L, 0, &frame) || frame.currentline <= 0) return;
  site->line = frame.currentline;
  site->function_line = frame.linedefined;
  memcpy(site->chunk, frame.short_src, sizeof site->chunk);
  if (*frame.source == '@' && frame.srclen <= sizeof site->path)
    memcpy(site->path, frame.source + 1, frame.srclen);
}

/* Since 5.4.4, Lua refuses every request to the collector from inside a finalizer. */
bool stall_is_in_finalizer(lua_State *L) { return lua_gc(L, LUA_GCISRUNNING) < 0; }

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
  int level = L != NULL ? find_users_level(L, 0, &frame) : -1;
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
  sample->kind = SAMPLE_CALL;
  SET(sample->culprit, "%s", call->name);
  sample->advice = call->advice;
}

void stall_sample_blame_lua(lua_State *L, StallSample *sample, bool is_loop) {
  locate(L, sample);
  sample->kind = is_loop ? SAMPLE_LOOP : SAMPLE_LUA;
  SET(sample->culprit, "%s", is_loop ? "a Lua loop" : "Lua code");
  sample->advice = is_loop ? "call lull.sleep(0) in the loop now and then, or move the work to "
                             "lull.to_thread"
                           : "move the work to lull.to_thread, or call lull.sleep(0) now and then";
}

/* With a module's name and table on top: keeps the shortest "module.field" that is `function`. */
static void search_module(lua_State *L, int function, StallSample *sample) {
  const char *module = lua_tostring(L, -2);
  bool is_global = strcmp(module, LUA_GNAME) == 0;
  int top = lua_gettop(L), fields = 0;
  for (lua_pushnil(L); fields++ < MOST_FIELDS && lua_next(L, -2); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING || !lua_rawequal(L, -1, function)) continue;
    char name[sizeof sample->culprit];
    SET(name, "%s%s%s", is_global ? "" : module, is_global ? "" : ".", lua_tostring(L, -2));
    if (sample->culprit[0] == '\0' || strlen(name) < strlen(sample->culprit))
      SET(sample->culprit, "%s", name);
  }
  lua_settop(L, top);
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

/* Whether the innermost function is LuaSocket's or LuaSec's, by the file that it was loaded from.
 */
static bool is_in_luasocket(lua_State *L) {
  lua_Debug frame;
  if (!lua_checkstack(L, 1) || !lua_getstack(L, 0, &frame)) return false;
  lua_getinfo(L, "f", &frame);
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  Dl_info owner;
  if (function == NULL || dladdr((void *)function, &owner) == 0) return false;
  return strstr(owner.dli_fname, "socket/core.so") != NULL ||
         strstr(owner.dli_fname, "socket/unix.so") != NULL ||
         strstr(owner.dli_fname, "/ssl.so") != NULL;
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
  sample->kind = SAMPLE_CALL;
  sample->culprit[0] = '\0';
  lua_getstack(L, level > 0 ? level - 1 : 0, &frame);
  search_modules(L, &frame, sample);
  if (sample->culprit[0] == '\0' && lua_getinfo(L, "n", &frame) && frame.name != NULL)
    SET(sample->culprit, "the call to '%s'", frame.name);
  if (sample->culprit[0] == '\0') SET(sample->culprit, "a C function");
  sample->advice = is_in_luasocket(L) ? "require lull.luasocket before socket, or run with `-l "
                                        "lull.luasocket`: LuaSocket then lets the other tasks run"
                                      : advise_on(sample->culprit);
}

void stall_sample_blame_finalizer(StallSample *sample) {
  static const BlockingCall finalizer = {
      "a __gc metamethod", "the collector runs it inside whichever task allocates; release what is "
                           "slow to release with <close> or in a task"};
  stall_sample_blame_call(NULL, sample, &finalizer);
  sample->kind = SAMPLE_FINALIZER;
}

void stall_sample_blame_callbacks(StallSample *sample) {
  static const BlockingCall callbacks = {
      "libuv's callbacks", "no task is to blame; look at how much I/O ends at once, and at any "
                           "callbacks of a C module or a host"};
  stall_sample_blame_call(NULL, sample, &callbacks);
  sample->kind = SAMPLE_CALLBACKS;
}

bool stall_sample_is_same_place(const StallSample *one, const StallSample *other) {
  const Site *site = &one->site, *other_site = &other->site;
  if (site->line != other_site->line) return false;
  if (site->line == 0) return one->kind == other->kind;
  return strcmp(site->chunk, other_site->chunk) == 0 && strcmp(site->path, other_site->path) == 0;
}

#include "runtime/base/snapshot.h"

#include <lauxlib.h>
#include <string.h>

#include "runtime/base/traceback.h"

/* How many frames are kept from each end. */
enum { KEPT_INNER = 24, KEPT_OUTER = 12 };

/* How many of them Lua's own traceback shows. */
enum { SHOWN_INNER = 10, SHOWN_OUTER = 11 };

typedef struct Frame {
  const char *name, *name_kind; /* the name belongs to the function of the next frame */
  int line;
  char is_tail_call;
} Frame;

/* User value n + 1 is the function of frames[n]. */
typedef struct Snapshot {
  int depth, omitted;
  Frame frames[];
} Snapshot;

void snapshot_take(lua_State *L, lua_State *thread, int level) {
  int depth = level < 0 ? 0 : traceback_count_levels(thread) - 1 - level;
  if (depth < 0 || !lua_checkstack(thread, 2)) depth = 0;
  int count = depth < KEPT_INNER + KEPT_OUTER ? depth : KEPT_INNER + KEPT_OUTER;
  Snapshot *snapshot =
      lua_newuserdatauv(L, sizeof *snapshot + (size_t)count * sizeof(Frame), count);
  *snapshot = (Snapshot){.depth = depth, .omitted = depth - count};
  for (int nth = 0; nth < count; nth++) {
    lua_Debug frame;
    if (!lua_getstack(thread, level + nth + (nth < KEPT_INNER ? 0 : depth - count), &frame)) {
      *snapshot = (Snapshot){0}; /* a finalizer has resumed the thread meanwhile */
      return;
    }
    lua_getinfo(thread, "lntf", &frame);
    snapshot->frames[nth] =
        (Frame){frame.name, frame.namewhat, frame.currentline, frame.istailcall};
    if (thread != L) lua_xmove(thread, L, 1);
    lua_setiuservalue(L, -2, nth + 1);
  }
}

/* The last of the inner frames is kept only for the sake of the name before it. */
static bool has_level(const Snapshot *snapshot, int level) {
  if (level < 0 || level >= snapshot->depth) return false;
  return snapshot->omitted == 0 || level < KEPT_INNER - 1 ||
         level >= KEPT_INNER + snapshot->omitted;
}

bool snapshot_push_function(lua_State *L, int index, int level, lua_Debug *frame) {
  const Snapshot *snapshot = lua_touserdata(L, index);
  if (!has_level(snapshot, level)) return false;
  int nth = level < KEPT_INNER ? level : level - snapshot->omitted;
  lua_getiuservalue(L, index, nth + 1);
  lua_pushvalue(L, -1);
  lua_getinfo(L, ">S", frame);
  frame->name = snapshot->frames[nth].name;
  frame->namewhat = snapshot->frames[nth].name_kind;
  frame->currentline = snapshot->frames[nth].line;
  frame->istailcall = snapshot->frames[nth].is_tail_call;
  return true;
}

/* Replaces the function on top, that of `level`, by the text of its frame. */
typedef void Describe(lua_State *L, int index, int level, const lua_Debug *frame);

static void push_text(lua_State *L, int index, int level, Describe *describe) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  index = lua_absindex(L, index);
  const Snapshot *snapshot = lua_touserdata(L, index);
  int outer = snapshot->depth - SHOWN_OUTER;
  bool is_long = level >= 0 && outer - level > SHOWN_INNER + 1;
  lua_pushliteral(L, "");
  for (int first = level; level >= 0 && level < snapshot->depth; lua_concat(L, 2)) {
    lua_Debug frame;
    if (!(is_long && level - first == SHOWN_INNER) &&
        snapshot_push_function(L, index, level, &frame)) {
      describe(L, index, level++, &frame);
    } else {
      /* Lua counts one level fewer than it skips. */
      lua_pushfstring(L, "\n\t...\t(skipping %d levels)", outer - level - 1);
      level = outer;
      is_long = false;
    }
  }
}

static void describe_for_report(lua_State *L, int index, int level, const lua_Debug *frame) {
  int function = lua_gettop(L);
  lua_Debug caller;
  bool has_caller = snapshot_push_function(L, index, level + 1, &caller);
  lua_settop(L, function - 1);
  traceback_push_frame(L, frame, has_caller && traceback_is_users(&caller));
}

void snapshot_push_frames(lua_State *L, int index) { push_text(L, index, 0, describe_for_report); }

/* Whether the table on top has the value at `index` under a string; if so, pushes that. */
static bool push_key_of(lua_State *L, int index) {
  for (lua_pushnil(L); lua_next(L, -2);) {
    bool found = lua_type(L, -2) == LUA_TSTRING && lua_rawequal(L, -1, index);
    lua_pop(L, 1);
    if (found) return true;
  }
  return false;
}

/* The name of a function among the loaded modules, or NULL. Leaves values on the stack. */
static const char *find_global_name(lua_State *L, int function) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE) != LUA_TTABLE) return NULL;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING) continue;
    const char *module = lua_tostring(L, -2);
    if (lua_rawequal(L, -1, function)) return module;
    if (!lua_istable(L, -1) || !push_key_of(L, function)) continue;
    if (strcmp(module, LUA_GNAME) == 0) return lua_tostring(L, -1);
    return lua_pushfstring(L, "%s.%s", module, lua_tostring(L, -1));
  }
  return NULL;
}

static const char *name_function(lua_State *L, int function, const lua_Debug *frame) {
  const char *global = find_global_name(L, function);
  if (global != NULL) return lua_pushfstring(L, "function '%s'", global);
  if (*frame->namewhat != '\0') return lua_pushfstring(L, "%s '%s'", frame->namewhat, frame->name);
  if (*frame->what == 'm') return "main chunk";
  if (*frame->what == 'C') return "?";
  return lua_pushfstring(L, "function <%s:%d>", frame->short_src, frame->linedefined);
}

static void describe_plainly(lua_State *L, int index, int level, const lua_Debug *frame) {
  (void)index, (void)level;
  int function = lua_gettop(L);
  const char *line = frame->currentline > 0 ? lua_pushfstring(L, ":%d", frame->currentline) : "";
  lua_pushfstring(L, "\n\t%s%s: in %s%s", frame->short_src, line, name_function(L, function, frame),
                  frame->istailcall ? "\n\t(...tail calls...)" : "");
  lua_replace(L, function);
  lua_settop(L, function);
}

void snapshot_push_plain_frames(lua_State *L, int index, int level) {
  push_text(L, index, level, describe_plainly);
}

#include "runtime/base/traceback.h"

#include <lauxlib.h>
#include <string.h>

/* How the chunk names of lull's own modules begin. */
#define INTERNAL_CHUNK_PREFIX "=[lull] "

/* Of a longer stack, this many frames are shown from each end. */
#define FRAMES_AT_EACH_END 12

bool traceback_is_users(const lua_Debug *frame) {
  if (*frame->source == '@') return true; /* a file, as nearly always */
  return *frame->what != 'C' &&
         strncmp(frame->source, INTERNAL_CHUNK_PREFIX, sizeof INTERNAL_CHUNK_PREFIX - 1) != 0;
}

bool traceback_is_users_level(lua_State *thread, int level, lua_Debug *frame) {
  return lua_getstack(thread, level, frame) && lua_getinfo(thread, "Sl", frame) &&
         traceback_is_users(frame);
}

bool traceback_find_caller(lua_State *thread, int level, lua_Debug *frame) {
  for (; lua_getstack(thread, level, frame); level++)
    if (lua_getinfo(thread, "Sl", frame) && traceback_is_users(frame)) return true;
  return false;
}

const char *traceback_push_line(lua_State *L, int level) {
  lua_Debug frame;
  if (!traceback_find_caller(L, level, &frame)) return lua_pushliteral(L, "?");
  return lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
}

bool traceback_find_definition(lua_State *L, int index, lua_Debug *function) {
  if (!lua_isfunction(L, index)) return false;
  lua_pushvalue(L, index);
  return lua_getinfo(L, ">S", function) && traceback_is_users(function);
}

const char *traceback_replace_by_definition(lua_State *L) {
  lua_Debug function;
  if (traceback_find_definition(L, -1, &function))
    lua_pushfstring(L, "%s:%d", function.short_src, function.linedefined);
  else
    lua_pushnil(L);
  lua_replace(L, -2);
  return lua_tostring(L, -1);
}

int traceback_count_levels(lua_State *thread) {
  lua_Debug frame;
  int present = -1, absent = 1;
  for (; lua_getstack(thread, absent, &frame); absent *= 2) present = absent;
  while (absent - present > 1) {
    int middle = (present + absent) / 2;
    *(lua_getstack(thread, middle, &frame) ? &present : &absent) = middle;
  }
  return absent;
}

static void push_user_frame(lua_State *L, const lua_Debug *frame) {
  lua_pushfstring(L, "\n\t%s:%d: in ", frame->short_src, frame->currentline);
  if (*frame->what == 'm')
    lua_pushliteral(L, "main chunk");
  else if (frame->name != NULL)
    lua_pushfstring(L, "function '%s'", frame->name);
  else
    lua_pushfstring(L, "function <%s:%d>", frame->short_src, frame->linedefined);
  lua_pushstring(L, frame->istailcall ? "\n\t(...tail calls...)" : "");
  lua_concat(L, 3);
}

void traceback_push_frame(lua_State *L, const lua_Debug *frame, bool is_called_by_user) {
  if (traceback_is_users(frame))
    push_user_frame(L, frame);
  else if (frame->name != NULL && is_called_by_user)
    lua_pushfstring(L, "\n\t[%s]: in function '%s'", *frame->what == 'C' ? "C" : "lull",
                    frame->name);
  else
    lua_pushliteral(L, "");
}

static void push_frame(lua_State *L, lua_State *thread, int level) {
  lua_Debug frame;
  lua_getstack(thread, level, &frame);
  lua_getinfo(thread, "Slnt", &frame);
  traceback_push_frame(L, &frame, traceback_is_users_level(thread, level + 1, &(lua_Debug){0}));
}

void traceback_push_frames(lua_State *L, lua_State *thread, int level) {
  luaL_checkstack(L, 5, NULL);
  int end = traceback_count_levels(thread), gap = level + FRAMES_AT_EACH_END;
  lua_pushliteral(L, "");
  while (level < end) {
    int skipped = level == gap ? end - FRAMES_AT_EACH_END - level : 0;
    if (skipped > 1)
      lua_pushfstring(L, "\n\t...\t(skipping %d levels)", skipped);
    else
      push_frame(L, thread, level);
    lua_concat(L, 2);
    level += skipped > 1 ? skipped : 1;
  }
}

void raise_misuse(lua_State *L, const char *format, ...) {
  luaL_checkstack(L, 4, NULL);
  lua_Debug frame;
  if (traceback_find_caller(L, 0, &frame) && frame.currentline > 0)
    lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
  else
    lua_pushliteral(L, "");
  va_list arguments;
  va_start(arguments, format);
  lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  lua_concat(L, 2);
  lua_error(L);
  __builtin_unreachable();
}

/* Lua keeps this string for good, and lua_error treats it as its own memory error. */
void raise_out_of_memory(lua_State *L) {
  lua_pushliteral(L, "not enough memory");
  lua_error(L);
  __builtin_unreachable();
}

/* Each stand-in calls Lua's C function directly, in its own frame. So arguments, results, error
 * messages and tracebacks are the original's. */
#include "bindings/core/blocking_calls.h"

#include <errno.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>

#include "runtime/diagnostics/stall.h"
#include "runtime/scheduler/hook.h"

#define USE_PROCESS "use lull.process, which lets the other tasks run while the command does"

static const BlockingCall executing = {"os.execute", USE_PROCESS};
static const BlockingCall reading_pipe = {"a read from io.popen", USE_PROCESS};
static const BlockingCall closing_pipe = {"the close of an io.popen", USE_PROCESS};
static const BlockingCall reading_stdin = {
    "a read from stdin", "use the stdin of lull.fs, which lets the other tasks run meanwhile"};

/* A read of more bytes than this may fail at once, for lack of memory. */
#define LARGEST_READ ((lua_Unsigned)1 << 30)

/* The upvalues of a stand-in. */
enum { LOOP = 1, ORIGINAL };

static lua_CFunction original_of(lua_State *L) {
  return lua_tocfunction(L, lua_upvalueindex(ORIGINAL));
}

/* `call` is NULL if the function is not going to block. That includes one that is going to refuse
 * its arguments, whose error would leave the call standing as the cause of the step's next stall.
 */
static int run_watched(lua_State *L, Loop *loop, lua_CFunction function, const BlockingCall *call) {
  if (call == NULL) return function(L);
  stall_call_begin(L, loop, call);
  int count = function(L);
  stall_call_end(L, loop);
  return count;
}

static int close_pipe(lua_State *L) {
  const luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
  Loop *loop = loop_find(L);
  stall_call_begin(L, loop, &closing_pipe);
  errno = 0;
  int status = pclose(stream->f), cause = errno;
  stall_call_end(L, loop);
  errno = cause;
  return luaL_execresult(L, status);
}

/* What a read from the file at `index` counts as. Any userdata of that size can be looked at. */
static const BlockingCall *read_from(lua_State *L, int index) {
  const luaL_Stream *stream = lua_touserdata(L, index);
  if (stream == NULL || lua_rawlen(L, index) < sizeof *stream || stream->closef == NULL)
    return NULL;
  if (stream->closef == close_pipe) return __freadable(stream->f) ? &reading_pipe : NULL;
  return stream->f == stdin ? &reading_stdin : NULL;
}

static bool is_format(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TSTRING)
    return lua_isinteger(L, index) && (lua_Unsigned)lua_tointeger(L, index) <= LARGEST_READ;
  const char *format = lua_tostring(L, index);
  if (*format == '*') format++;
  return *format != '\0' && strchr("nlLa", *format) != NULL;
}

static bool are_formats(lua_State *L, int first, int last) {
  while (first <= last && is_format(L, first)) first++;
  return first > last;
}

static int os_execute(lua_State *L) {
  return run_watched(L, loop_of(L), original_of(L), lua_isstring(L, 1) ? &executing : NULL);
}

/* A pipe is known from then on by its way of closing. */
static int io_popen(lua_State *L) {
  int count = original_of(L)(L);
  if (count == 1) ((luaL_Stream *)lua_touserdata(L, -1))->closef = close_pipe;
  return count;
}

static int file_read(lua_State *L) {
  const BlockingCall *call = read_from(L, 1);
  if (call != NULL && !are_formats(L, 2, lua_gettop(L))) call = NULL;
  return run_watched(L, loop_of(L), original_of(L), call);
}

static int io_read(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, "_IO_input");
  const BlockingCall *call = read_from(L, -1);
  lua_pop(L, 1);
  if (call != NULL && !are_formats(L, 1, lua_gettop(L))) call = NULL;
  return run_watched(L, loop_of(L), original_of(L), call);
}

/* It has the upvalues of Lua's iterator: the file, the count of formats, a flag and the formats.
 * The loop and that iterator's C function come after them. */
static int read_next_line(lua_State *L) {
  int inherited = 3 + (int)lua_tointeger(L, lua_upvalueindex(2));
  return run_watched(L, lua_touserdata(L, lua_upvalueindex(inherited + LOOP)),
                     lua_tocfunction(L, lua_upvalueindex(inherited + ORIGINAL)),
                     read_from(L, lua_upvalueindex(1)));
}

/* For file:lines and io.lines, which give the iterator alone unless they open the file. */
static int lines(lua_State *L) {
  bool can_read = are_formats(L, 2, lua_gettop(L));
  int count = original_of(L)(L), iterator = lua_gettop(L), inherited = 1;
  if (!can_read || count != 1 || lua_getupvalue(L, iterator, 1) == NULL) return count;
  if (read_from(L, -1) == NULL || !lua_checkstack(L, 256)) {
    lua_pop(L, 1);
    return 1;
  }
  while (lua_getupvalue(L, iterator, inherited + 1) != NULL) inherited++;
  lua_pushvalue(L, lua_upvalueindex(LOOP));
  lua_pushcfunction(L, lua_tocfunction(L, iterator));
  lua_pushcclosure(L, read_next_line, inherited + ORIGINAL);
  return 1;
}

/* Code that saves a hook to put it back later could do nothing with lull's. */
static int debug_gethook(lua_State *L) { return hook_call_unhooked(L, loop_of(L), original_of(L)); }

/* Whether the value on top is a C function with no upvalue, as those of Lua's library are. */
static bool is_plain_c_function(lua_State *L) {
  if (!lua_iscfunction(L, -1)) return false;
  if (lua_getupvalue(L, -1, 1) == NULL) return true;
  lua_pop(L, 1);
  return false;
}

/* In the table on top. A function that the host has taken away or replaced is left so. */
static void stand_in(lua_State *L, const char *name, lua_CFunction function) {
  lua_pushlightuserdata(L, loop_find(L));
  lua_getfield(L, -2, name);
  if (!is_plain_c_function(L)) {
    lua_pop(L, 2);
    return;
  }
  lua_pushcclosure(L, function, ORIGINAL);
  lua_setfield(L, -2, name);
}

void blocking_calls_install(lua_State *L) {
  int top = lua_gettop(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, top + 1, LUA_OSLIBNAME) == LUA_TTABLE) stand_in(L, "execute", os_execute);
  if (lua_getfield(L, top + 1, LUA_IOLIBNAME) == LUA_TTABLE) {
    stand_in(L, "popen", io_popen);
    stand_in(L, "read", io_read);
    stand_in(L, "lines", lines);
  }
  if (lua_getfield(L, top + 1, LUA_DBLIBNAME) == LUA_TTABLE) stand_in(L, "gethook", debug_gethook);
  if (luaL_getmetatable(L, LUA_FILEHANDLE) == LUA_TTABLE &&
      lua_getfield(L, -1, "__index") == LUA_TTABLE) {
    stand_in(L, "read", file_read);
    stand_in(L, "lines", lines);
  }
  lua_settop(L, top);
}

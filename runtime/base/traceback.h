/* Places in the user's code. Frames of lull's own Lua modules are never named. */
#ifndef LULL_RUNTIME_BASE_TRACEBACK_H
#define LULL_RUNTIME_BASE_TRACEBACK_H

#include <lua.h>
#include <stdbool.h>

/* Whether a frame or function whose "S" is filled in is the user's Lua code. */
bool traceback_is_users(const lua_Debug *frame);

/* Whether the frame at `level` is the user's Lua code. Fills in "Sl". */
bool traceback_is_users_level(lua_State *thread, int level, lua_Debug *frame);

/* Finds the innermost frame of the user's Lua code at or above `level`, and fills in "Sl".
 * Allocates nothing. */
bool traceback_find_caller(lua_State *thread, int level, lua_Debug *frame);

int traceback_count_levels(lua_State *thread);

/* Pushes the line for a frame whose "Slnt" is filled in. Of a run of frames in C or in lull, only
 * the one that the user called is shown: the others give an empty string. */
void traceback_push_frame(lua_State *L, const lua_Debug *frame, bool is_called_by_user);

/* Pushes onto `L` the frames of `thread` from `level` on, each as "\n\tfile:line: in ...". */
void traceback_push_frames(lua_State *L, lua_State *thread, int level);

/* Pushes and returns the "file:line" of that innermost frame, or "?". */
const char *traceback_push_line(lua_State *L, int level);

/* Whether the value at `index` is a function of the user's Lua code; if so, fills in "S". */
bool traceback_find_definition(lua_State *L, int index, lua_Debug *function);

/* Replaces the value on top by the "file:line" where it was defined, and returns that; or by nil,
 * if it is not a function of the user's Lua code. */
const char *traceback_replace_by_definition(lua_State *L);

/* Raises a string, formatted as by lua_pushfstring, at the line of the user's call. */
_Noreturn void raise_misuse(lua_State *L, const char *format, ...);

_Noreturn void raise_out_of_memory(lua_State *L);

#endif

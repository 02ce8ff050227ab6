/* A snapshot is a userdata that remembers the frames of a stack. Taking one formats nothing, so it
 * is cheap enough for errors that are going to be caught. It keeps the frames' functions alive. */
#ifndef LULL_RUNTIME_BASE_SNAPSHOT_H
#define LULL_RUNTIME_BASE_SNAPSHOT_H

#include <lua.h>
#include <stdbool.h>

/* Pushes a snapshot of `thread` whose level 0 is `level`. It leaves out the outermost frame, which
 * is taken to be lull's. Of a long stack it keeps the two ends. */
void snapshot_take(lua_State *L, lua_State *thread, int level);

/* If the snapshot at `index` has that level: fills in "Slnt", and pushes the function. */
bool snapshot_push_function(lua_State *L, int index, int level, lua_Debug *frame);

/* Pushes its frames as traceback_push_frames gives them. */
void snapshot_push_frames(lua_State *L, int index);

/* Pushes its frames from `level` on as Lua's own debug.traceback gives them. */
void snapshot_push_plain_frames(lua_State *L, int index, int level);

#endif

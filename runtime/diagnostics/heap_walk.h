/* A walk over all the Lua values that can be reached from some others, done a slice at a time.
 *
 * It uses only those of Lua's calls that take no step of the collector, so it runs no finalizer,
 * and it keeps nothing alive. If the program runs between two slices, it may move a value from
 * ahead of the walk to behind it: that value is then missed. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_HEAP_WALK_H
#define LULL_RUNTIME_DIAGNOSTICS_HEAP_WALK_H

#include <lua.h>

#include "runtime/base/address_map.h"
#include "runtime/base/bytes.h"

/* Zeroed but for `reach`, it has not begun. */
typedef struct HeapWalk {
  /* Is told once of each full userdata, which is on top of the stack. Returns whether the walk is
   * to go on through its metatable and user values. It may add values, and must leave the stack so.
   */
  bool (*reach)(struct HeapWalk *walk, lua_State *L);
  AddressMap regions; /* of memory: where the bitmap of each begins in `marks`, plus 1 */
  Bytes marks;
  lua_Integer first, end; /* the places of the values that are marked but not yet visited */
  int restarts;
  bool has_failed; /* it had to leave something out */
} HeapWalk;

/* Once for each state, before any walk. */
void heap_walk_prepare(lua_State *L);

/* These need LUA_MINSTACK free slots, and may raise for memory. */

/* Pops a value from which to walk. */
void heap_walk_add(HeapWalk *walk, lua_State *L);

/* Keeps the walk out of a coroutine, or out of a userdata. */
void heap_walk_avoid_thread(HeapWalk *walk, lua_State *thread);
void heap_walk_avoid_userdata(HeapWalk *walk, const void *userdata);

/* Visits a few values. False if there are none left. */
bool heap_walk_advance(HeapWalk *walk, lua_State *L);

/* Leaves it as if it had not begun. Never raises. */
void heap_walk_clear(HeapWalk *walk, lua_State *L);

#endif

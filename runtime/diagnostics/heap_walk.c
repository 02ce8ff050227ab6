#include "runtime/diagnostics/heap_walk.h"

#include "runtime/base/weak_table.h"

/* An object is marked by one bit, which stands for the 8 bytes in which its address lies. */
enum { REGION_BITS = 18, BITMAP_SIZE = (1 << REGION_BITS) / 8 / 8 };

enum {
  FIELDS_AT_ONCE = 256,   /* of one table, so that a large one does not hold up the walk */
  DEEPEST_LEVEL = 2000,   /* finding a frame takes time in proportion to its level */
  MOST_RESTARTS = 100,    /* of tables that lost the key at which the walk had paused */
  MOST_PENDING = 1 << 18, /* a longer list would take too long to grow */
  BAND = 4096
};

/* In the registry: the values to visit, in a table with weak values. Each takes two places, of
 * which the second has the key after which a table's visit goes on, or nil. */
static const char pending_key = 0;

void heap_walk_prepare(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &pending_key) == LUA_TNIL) {
    weak_table_push(L, "v");
    lua_rawsetp(L, LUA_REGISTRYINDEX, &pending_key);
  }
  lua_pop(L, 1);
}

/* Returns whether the address was not marked before. */
static bool mark(HeapWalk *walk, uintptr_t address) {
  size_t *start = address_map_put(&walk->regions, (address >> REGION_BITS) + 1);
  if (start != NULL && *start == 0 && bytes_reserve(&walk->marks, BITMAP_SIZE)) {
    memset(walk->marks.data + walk->marks.size, 0, BITMAP_SIZE);
    *start = walk->marks.size + 1;
    walk->marks.size += BITMAP_SIZE;
  }
  if (start == NULL || *start == 0) {
    walk->has_failed = true;
    return false;
  }
  size_t bit = address % (1 << REGION_BITS) / 8;
  unsigned char *byte = (unsigned char *)&walk->marks.data[*start - 1 + bit / 8];
  bool is_new = (*byte & 1U << bit % 8) == 0;
  *byte |= 1U << bit % 8;
  return is_new;
}

/* The memory of an empty userdata may have the address of the next object; the byte before it is
 * always its own. */
static uintptr_t address_of_userdata(const void *memory) { return (uintptr_t)memory - 1; }

void heap_walk_avoid_thread(HeapWalk *walk, lua_State *thread) { mark(walk, (uintptr_t)thread); }

void heap_walk_avoid_userdata(HeapWalk *walk, const void *userdata) {
  mark(walk, address_of_userdata(userdata));
}

/* Pops a value and, above it, a key. */
static void add_pending(HeapWalk *walk, lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &pending_key);
  lua_insert(L, -3);
  lua_rawseti(L, -3, 2 * walk->end + 2);
  lua_rawseti(L, -2, 2 * walk->end + 1);
  lua_pop(L, 1);
  if (++walk->end - walk->first > MOST_PENDING) walk->has_failed = true;
}

/* Pushes a value and its key. The oldest comes first, so what lies near the roots is visited in the
 * first slice. That order makes the list long for some shapes of data, and the opposite order does
 * for others; so the order changes each time that the list has grown by a BAND. */
static void take_pending(HeapWalk *walk, lua_State *L) {
  lua_Integer place = (walk->end - walk->first) / BAND % 2 == 0 ? walk->first++ : --walk->end;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &pending_key);
  int list = lua_gettop(L);
  for (lua_Integer key = 2 * place + 1; key <= 2 * place + 2; key++) {
    if (lua_rawgeti(L, list, key) == LUA_TNIL) continue;
    lua_pushnil(L);
    lua_rawseti(L, list, key);
  }
  lua_remove(L, list);
}

void heap_walk_add(HeapWalk *walk, lua_State *L) {
  int type = lua_type(L, -1);
  bool is_new = false;
  if (type == LUA_TUSERDATA)
    is_new = mark(walk, address_of_userdata(lua_touserdata(L, -1))) && walk->reach(walk, L);
  else if (type == LUA_TTABLE || type == LUA_TFUNCTION || type == LUA_TTHREAD)
    is_new = mark(walk, (uintptr_t)lua_topointer(L, -1));
  if (is_new) {
    lua_pushnil(L);
    add_pending(walk, L);
  } else {
    lua_pop(L, 1);
  }
}

/* Each visits the value at `index`. */

/* The key is on top. lua_next would raise for one that the table has lost since the last slice. */
static void visit_table(HeapWalk *walk, lua_State *L, int index) {
  lua_pushvalue(L, -1);
  if (lua_rawget(L, index) == LUA_TNIL && !lua_isnil(L, -2)) {
    if (++walk->restarts > MOST_RESTARTS) walk->has_failed = true;
    lua_copy(L, -1, -2);
  }
  lua_pop(L, 1);
  for (int count = 0; count < FIELDS_AT_ONCE; count++) {
    if (!lua_next(L, index)) return;
    heap_walk_add(walk, L);
    lua_pushvalue(L, -1);
    heap_walk_add(walk, L);
  }
  add_pending(walk, L);
}

static void add_from(HeapWalk *walk, lua_State *L, lua_State *thread) {
  lua_xmove(thread, L, 1);
  heap_walk_add(walk, L);
}

static void visit_frame(HeapWalk *walk, lua_State *L, lua_State *thread, lua_Debug *frame) {
  lua_getinfo(thread, "f", frame);
  add_from(walk, L, thread);
  for (int local = 1; lua_getlocal(thread, frame, local) != NULL; local++)
    add_from(walk, L, thread);
  for (int extra = -1; lua_getlocal(thread, frame, extra) != NULL; extra--)
    add_from(walk, L, thread);
}

/* A coroutine that has not started has no frame, only its function and arguments. */
static void visit_thread(HeapWalk *walk, lua_State *L, lua_State *thread) {
  lua_Debug frame;
  if (!lua_checkstack(thread, 1) || lua_getstack(thread, DEEPEST_LEVEL, &frame)) {
    walk->has_failed = true;
    return;
  }
  for (int level = 0; lua_getstack(thread, level, &frame); level++)
    visit_frame(walk, L, thread, &frame);
  for (int index = lua_gettop(thread); index > 0; index--) {
    lua_pushvalue(thread, index);
    add_from(walk, L, thread);
  }
}

static void visit(HeapWalk *walk, lua_State *L, int index) {
  int type = lua_type(L, index);
  if (type != LUA_TNIL && lua_getmetatable(L, index)) heap_walk_add(walk, L);
  if (type == LUA_TTABLE) visit_table(walk, L, index);
  if (type == LUA_TTHREAD) visit_thread(walk, L, lua_tothread(L, index));
  for (int n = 1; type == LUA_TFUNCTION && lua_getupvalue(L, index, n) != NULL; n++)
    heap_walk_add(walk, L);
  for (int n = 1; type == LUA_TUSERDATA && lua_getiuservalue(L, index, n) != LUA_TNONE; n++)
    heap_walk_add(walk, L);
}

bool heap_walk_advance(HeapWalk *walk, lua_State *L) {
  int top = lua_gettop(L);
  for (int count = 0; count < 16 && walk->first < walk->end; count++) {
    take_pending(walk, L);
    visit(walk, L, top + 1);
    lua_settop(L, top);
  }
  return walk->first < walk->end && !walk->has_failed;
}

void heap_walk_clear(HeapWalk *walk, lua_State *L) {
  for (; walk->first < walk->end; lua_pop(L, 2)) take_pending(walk, L);
  address_map_clear(&walk->regions);
  bytes_clear(&walk->marks);
  *walk = (HeapWalk){.reach = walk->reach};
}

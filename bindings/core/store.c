#include "bindings/core/store.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>

#include "runtime/base/traceback.h"

#define LEAST_CAPACITY 4

/* A store larger than this gives its memory back when it runs empty. */
#define MOST_IDLE_CAPACITY 1024

/* The table's index for the item at `position` from the first. */
static int slot(const Store *store, int position) {
  return ((store->first + position) & (store->capacity - 1)) + 1;
}

static void move_items(lua_State *L, int owner, const Store *store) {
  lua_getiuservalue(L, owner, STORE_ITEMS);
  for (int position = 0; position < store->count; position++) {
    lua_rawgeti(L, -1, slot(store, position));
    lua_rawseti(L, -3, position + 1);
  }
  lua_pop(L, 1);
}

void store_grow(lua_State *L, int owner, Store *store) {
  if (store->capacity > INT_MAX / 4) raise_out_of_memory(L);
  int capacity = store->capacity > 0 ? store->capacity * 2 : LEAST_CAPACITY;
  Key *keys = NULL;
  if (store->order == ORDER_PRIORITY)
    keys = lua_newuserdatauv(L, (size_t)capacity * sizeof *keys, 0);
  else
    lua_pushnil(L);
  lua_createtable(L, capacity, 0);
  if (store->capacity >= capacity) {
    lua_pop(L, 2);
    return;
  }
  move_items(L, owner, store);
  if (keys != NULL && store->count > 0)
    memcpy(keys, store->keys, (size_t)store->count * sizeof *keys);
  lua_setiuservalue(L, owner, STORE_ITEMS);
  lua_setiuservalue(L, owner, STORE_KEYS);
  store->keys = keys;
  store->first = 0;
  store->capacity = capacity;
}

static bool is_before(const Key *left, const Key *right) {
  return left->priority != right->priority ? left->priority < right->priority
                                           : left->sequence < right->sequence;
}

/* `items` is the index of the store's table, counted from the top. */
static void move_entry(lua_State *L, int items, Store *store, int from, int to) {
  store->keys[to] = store->keys[from];
  lua_rawgeti(L, items, from + 1);
  lua_rawseti(L, items - 1, to + 1);
}

/* Opens a hole where `key` belongs in the heap, and returns it. */
static int heap_open(lua_State *L, int items, Store *store, Key key) {
  int hole = store->count;
  for (; hole > 0 && is_before(&key, &store->keys[(hole - 1) / 2]); hole = (hole - 1) / 2)
    move_entry(L, items, store, (hole - 1) / 2, hole);
  store->keys[hole] = key;
  return hole;
}

/* Fills the hole at the root from the entry just past the heap's end. */
static void heap_close(lua_State *L, int items, Store *store) {
  int hole = 0, last = store->count;
  for (int child; (child = 2 * hole + 1) < last; hole = child) {
    if (child + 1 < last && is_before(&store->keys[child + 1], &store->keys[child])) child++;
    if (!is_before(&store->keys[child], &store->keys[last])) break;
    move_entry(L, items, store, child, hole);
  }
  move_entry(L, items, store, last, hole);
}

int store_open_slot(lua_State *L, int owner, Store *store, Priority priority) {
  lua_getiuservalue(L, owner, STORE_ITEMS);
  int position = store->count;
  if (store->order == ORDER_PRIORITY)
    position = heap_open(L, -1, store, (Key){priority, store->sequence++});
  store->count++;
  return slot(store, position);
}

static void release_memory(lua_State *L, int owner, Store *store) {
  for (int value = 1; value <= STORE_VALUES; value++) {
    lua_pushnil(L);
    lua_setiuservalue(L, owner, value);
  }
  *store = (Store){.order = store->order};
}

void store_take(lua_State *L, int owner, Store *store) {
  store->count--;
  int freed = slot(store, store->order == ORDER_FIFO ? 0 : store->count);
  lua_getiuservalue(L, owner, STORE_ITEMS);
  lua_rawgeti(L, -1, store->order == ORDER_PRIORITY ? 1 : freed);
  if (store->order == ORDER_FIFO) store->first = freed & (store->capacity - 1);
  if (store->order == ORDER_PRIORITY) heap_close(L, -2, store);
  lua_pushnil(L);
  lua_rawseti(L, -3, freed);
  if (store->count == 0 && store->capacity > MOST_IDLE_CAPACITY) release_memory(L, owner, store);
}

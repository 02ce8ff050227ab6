/* The items of a queue, in one of three orders. They lie in a table that is a user value of the
 * userdata at `owner`, which must have STORE_VALUES of them. Only store_grow allocates. */
#ifndef LULL_BINDINGS_CORE_STORE_H
#define LULL_BINDINGS_CORE_STORE_H

#include <lua.h>
#include <stdint.h>

enum { STORE_ITEMS = 1, STORE_KEYS, STORE_VALUES = STORE_KEYS };

typedef enum Order { ORDER_FIFO, ORDER_LIFO, ORDER_PRIORITY } Order;

/* Wide enough for every Lua integer where the platform allows, but aligned no more strictly than
 * Lua aligns a userdata. */
typedef long double Priority __attribute__((aligned(8)));

typedef struct Key {
  Priority priority;
  uint64_t sequence;
} Key;

/* Zeroed, it is an empty FIFO. */
typedef struct Store {
  Order order;
  int first, count, capacity; /* a ring, whose capacity is a power of two; or a heap from 0 */
  Key *keys;                  /* of the heap, beside its items */
  uint64_t sequence;
} Store;

/* Makes room, unless a finalizer changes the store meanwhile: so look again afterwards. */
void store_grow(lua_State *L, int owner, Store *store);

/* For a store that has room: pushes its table, and returns the key at which the caller must now set
 * the new item. */
int store_open_slot(lua_State *L, int owner, Store *store, Priority priority);

/* For a store that has an item: pushes its table, and the next item. */
void store_take(lua_State *L, int owner, Store *store);

#endif

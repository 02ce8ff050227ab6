/* The tables and functions that an encoder has met, numbered from 1 in that order. A Lua table
 * would do, but at several times the memory, and large messages would not fit the cache. */
#ifndef LULL_BINDINGS_WORKERS_CODEC_OBJECTS_H
#define LULL_BINDINGS_WORKERS_CODEC_OBJECTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Object {
  const void *address;
  size_t sizes_at; /* where a table's TableSizes lie in the message */
  uint32_t holder; /* the object in which it was met, or 0 */
  int depth;
} Object;

/* Zeroed, it is empty. */
typedef struct Objects {
  Object *list;
  uint32_t *slots; /* a hash table of numbers, with twice as many places as `list` */
  uint32_t count, capacity;
} Objects;

/* The number of the object at `address`, or 0. */
uint32_t objects_find(const Objects *objects, const void *address);

/* False if memory ran out. */
bool objects_add(Objects *objects, Object object);

static inline const Object *objects_at(const Objects *objects, uint32_t number) {
  return &objects->list[number - 1];
}

void objects_free(Objects *objects);

#endif

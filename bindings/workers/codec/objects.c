#include "bindings/workers/codec/objects.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 8, MOST_CAPACITY = 1 << 30 };

/* The slot that has the object, or else the empty one for it. Neighbours in memory tend to be met
 * in a row, so only their kilobyte is hashed, and they get slots near each other. */
static uint32_t *slot_of(const Objects *objects, const void *address) {
  uint64_t bits = (uintptr_t)address;
  size_t at = (size_t)(((bits >> 10) * 0x9e3779b97f4a7c15U >> 32) + (bits >> 5 & 31));
  for (size_t mask = 2 * (size_t)objects->capacity - 1;; at++) {
    uint32_t *slot = &objects->slots[at & mask];
    if (*slot == 0 || objects_at(objects, *slot)->address == address) return slot;
  }
}

uint32_t objects_find(const Objects *objects, const void *address) {
  return objects->count == 0 ? 0 : *slot_of(objects, address);
}

static bool grow(Objects *objects) {
  if (objects->capacity == MOST_CAPACITY) return false;
  uint32_t capacity = objects->capacity == 0 ? FIRST_CAPACITY : 2 * objects->capacity;
  Object *list = realloc(objects->list, capacity * sizeof *list);
  if (list == NULL) return false;
  objects->list = list;
  uint32_t *slots = calloc(2 * (size_t)capacity, sizeof *slots);
  if (slots == NULL) return false;
  free(objects->slots);
  objects->slots = slots;
  objects->capacity = capacity;
  for (uint32_t number = 1; number <= objects->count; number++)
    *slot_of(objects, objects_at(objects, number)->address) = number;
  return true;
}

bool objects_add(Objects *objects, Object object) {
  if (objects->count == objects->capacity && !grow(objects)) return false;
  objects->list[objects->count++] = object;
  *slot_of(objects, object.address) = objects->count;
  return true;
}

void objects_free(Objects *objects) {
  free(objects->list);
  free(objects->slots);
}

#include "runtime/base/address_map.h"

#include <stdbool.h>
#include <stdlib.h>

typedef struct AddressEntry {
  uintptr_t key; /* 0 if the entry is free */
  size_t value;
} AddressEntry;

/* The key's entry, or the free one where it belongs. The capacity is a power of two. */
static AddressEntry *find(const AddressMap *map, uintptr_t key) {
  size_t index = (size_t)((key * UINT64_C(0x9E3779B97F4A7C15)) >> 32);
  for (;; index++) {
    AddressEntry *entry = &map->entries[index & (map->capacity - 1)];
    if (entry->key == key || entry->key == 0) return entry;
  }
}

static bool grow(AddressMap *map) {
  AddressMap larger = {.count = map->count, .capacity = map->capacity > 0 ? 2 * map->capacity : 64};
  larger.entries = calloc(larger.capacity, sizeof *larger.entries);
  if (larger.entries == NULL) return false;
  for (size_t index = 0; index < map->capacity; index++)
    if (map->entries[index].key != 0) *find(&larger, map->entries[index].key) = map->entries[index];
  free(map->entries);
  *map = larger;
  return true;
}

size_t address_map_get(const AddressMap *map, uintptr_t key) {
  return map->count > 0 ? find(map, key)->value : 0;
}

size_t *address_map_put(AddressMap *map, uintptr_t key) {
  if (2 * map->count >= map->capacity && !grow(map)) return NULL;
  AddressEntry *entry = find(map, key);
  map->count += entry->key == 0;
  entry->key = key;
  return &entry->value;
}

void address_map_clear(AddressMap *map) {
  free(map->entries);
  *map = (AddressMap){0};
}

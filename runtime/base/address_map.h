/* A hash map from addresses, or other numbers but 0, to numbers. Zeroed, it is empty. */
#ifndef LULL_RUNTIME_BASE_ADDRESS_MAP_H
#define LULL_RUNTIME_BASE_ADDRESS_MAP_H

#include <stddef.h>
#include <stdint.h>

typedef struct AddressMap {
  struct AddressEntry *entries;
  size_t count, capacity;
} AddressMap;

/* The value of `key`, or 0. */
size_t address_map_get(const AddressMap *map, uintptr_t key);

/* The place of that value, which is valid until the next key is added. NULL if memory ran out. */
size_t *address_map_put(AddressMap *map, uintptr_t key);

void address_map_clear(AddressMap *map);

#endif

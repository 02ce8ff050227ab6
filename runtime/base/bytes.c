#include "runtime/base/bytes.h"

#include <stdint.h>
#include <stdlib.h>

/* So that a short text built from many pieces takes one allocation. */
#define LEAST_CAPACITY 256
#define MOST_REUSED 65536

static void move_to_front(Bytes *bytes) {
  if (bytes->data == bytes->memory) return;
  bytes->capacity += (size_t)(bytes->data - bytes->memory);
  bytes->data = memmove(bytes->memory, bytes->data, bytes->size);
}

/* Leaves room for half as much again as is held, so the moving is paid for by what is appended. */
bool bytes_reserve(Bytes *bytes, size_t extra) {
  if (extra <= bytes->capacity - bytes->size) return true;
  if (extra > SIZE_MAX / 2 - bytes->size) return false;
  size_t capacity = bytes->size + bytes->size / 2 + extra;
  if (capacity < LEAST_CAPACITY) capacity = LEAST_CAPACITY;
  move_to_front(bytes);
  if (capacity <= bytes->capacity) return true;
  char *memory = realloc(bytes->memory, capacity);
  if (memory == NULL) return false;
  bytes->data = bytes->memory = memory;
  bytes->capacity = capacity;
  return true;
}

void bytes_consume(Bytes *bytes, size_t count) {
  if (count < bytes->size) {
    bytes->data += count;
    bytes->size -= count;
    bytes->capacity -= count;
  } else {
    bytes_clear(bytes);
  }
}

void bytes_clear(Bytes *bytes) {
  free(bytes->memory);
  *bytes = (Bytes){0};
}

void bytes_reuse(Bytes *bytes) {
  bytes->size = 0;
  move_to_front(bytes);
  if (bytes->capacity > MOST_REUSED) bytes_clear(bytes);
}

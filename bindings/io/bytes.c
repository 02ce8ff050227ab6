#include "bindings/io/bytes.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* So that a short text built from many pieces takes one allocation. */
#define LEAST_CAPACITY 256

static size_t consumed(const Bytes *bytes) {
  return bytes->memory != NULL ? (size_t)(bytes->data - bytes->memory) : 0;
}

/* Leaves room for half as much again as is held, so the moving is paid for by what is appended. */
static bool make_room(Bytes *bytes, size_t extra) {
  if (extra > SIZE_MAX / 2 - bytes->size) return false;
  size_t capacity = bytes->size + bytes->size / 2 + extra;
  if (capacity < LEAST_CAPACITY) capacity = LEAST_CAPACITY;
  if (consumed(bytes) > 0) bytes->data = memmove(bytes->memory, bytes->data, bytes->size);
  if (capacity <= bytes->capacity) return true;
  char *memory = realloc(bytes->memory, capacity);
  if (memory == NULL) return false;
  bytes->data = bytes->memory = memory;
  bytes->capacity = capacity;
  return true;
}

bool bytes_append(Bytes *bytes, const char *data, size_t size) {
  if (size == 0) return true;
  size_t room = bytes->capacity - consumed(bytes) - bytes->size;
  if (size > room && !make_room(bytes, size)) return false;
  memcpy(bytes->data + bytes->size, data, size);
  bytes->size += size;
  return true;
}

void bytes_consume(Bytes *bytes, size_t count) {
  if (count < bytes->size) {
    bytes->data += count;
    bytes->size -= count;
  } else {
    free(bytes->memory);
    *bytes = (Bytes){0};
  }
}

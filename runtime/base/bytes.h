/* Bytes that grow at the back and are taken from the front. Zeroed, they are empty. */
#ifndef LULL_RUNTIME_BASE_BYTES_H
#define LULL_RUNTIME_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct Bytes {
  char *data;            /* the first byte, which moves when they grow; NULL without memory */
  size_t size, capacity; /* both counted from `data` */
  char *memory;
} Bytes;

/* Makes room for `extra` more bytes. False if memory ran out; the content is then as it was. */
bool bytes_reserve(Bytes *bytes, size_t extra);

/* Fails in the same way. */
static inline bool bytes_append(Bytes *bytes, const void *data, size_t size) {
  if (size > bytes->capacity - bytes->size && !bytes_reserve(bytes, size)) return false;
  if (size > 0) memcpy(bytes->data + bytes->size, data, size);
  bytes->size += size;
  return true;
}

/* Takes `count` bytes, at most `size`, off the front. The memory goes with the last of them. */
void bytes_consume(Bytes *bytes, size_t count);

/* Empties them, and frees their memory. */
void bytes_clear(Bytes *bytes);

/* Empties them for another use, keeping their memory if that is little. */
void bytes_reuse(Bytes *bytes);

#endif

/* A queue of bytes, which holds no memory while it is empty. Zeroed, it is empty. */
#ifndef LULL_BINDINGS_IO_BYTES_H
#define LULL_BINDINGS_IO_BYTES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct Bytes {
  char *data; /* the first byte; NULL while empty, and moved by bytes_append */
  size_t size;
  char *memory;
  size_t capacity;
} Bytes;

/* False if memory ran out; nothing has then changed. */
bool bytes_append(Bytes *bytes, const char *data, size_t size);

/* Takes `count` bytes, at most `size`, off the front. */
void bytes_consume(Bytes *bytes, size_t count);

static inline void bytes_clear(Bytes *bytes) { bytes_consume(bytes, bytes->size); }

#endif

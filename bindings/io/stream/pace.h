/* For transports that move bytes with one call at a time: when a call is not worth making, because
 * it would find nothing or because the loop is due a turn. */
#ifndef LULL_BINDINGS_IO_STREAM_PACE_H
#define LULL_BINDINGS_IO_STREAM_PACE_H

#include <sys/uio.h>

#include "bindings/io/stream/stream.h"

/* The bytes that may move before the loop has a turn, however fast the peer is. */
#define BURST_LIMIT ((size_t)1024 * 1024)

/* A write this small is exempt, so that TLS can still send a notice as it closes. */
#define SMALL_WRITE 64

typedef struct Pace {
  size_t burst; /* bytes moved since the last event */
  int spent;    /* the events that a short count showed to be over */
} Pace;

static inline void pace_note_events(Pace *pace, int events) {
  pace->spent &= ~events;
  pace->burst = 0;
}

static inline bool pace_allows_read(const Pace *pace) {
  return (pace->spent & UV_READABLE) == 0 && pace->burst < BURST_LIMIT;
}

static inline bool pace_allows_write(const Pace *pace, const uv_buf_t *pieces, size_t count) {
  bool is_small = count == 1 && pieces->len <= SMALL_WRITE;
  return (pace->spent & UV_WRITABLE) == 0 && (is_small || pace->burst < BURST_LIMIT);
}

/* Notes the result of a call that was to move `size` bytes, and returns it. */
static inline ssize_t pace_note_result(Pace *pace, int event, ssize_t result, size_t size) {
  if (result == UV_EAGAIN || (result >= 0 && (size_t)result < size)) pace->spent |= event;
  if (result > 0) pace->burst += (size_t)result;
  return result;
}

/* The start of a write, as the system takes it. */
typedef struct Vector {
  struct iovec pieces[STREAM_PIECES];
  int count;
  size_t size;
} Vector;

/* Takes at most `most` bytes. */
static inline void vector_fill(Vector *vector, const uv_buf_t *pieces, size_t count, size_t most) {
  size_t used = 0, size = 0;
  for (; used < STREAM_PIECES && used < count && size < most; used++) {
    size_t length = pieces[used].len < most - size ? pieces[used].len : most - size;
    vector->pieces[used] = (struct iovec){pieces[used].base, length};
    size += length;
  }
  vector->count = (int)used;
  vector->size = size;
}

#endif

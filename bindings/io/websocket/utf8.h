/* Checks UTF-8 that arrives in pieces, and fails at the first byte that no text could have. */
#ifndef LULL_BINDINGS_IO_WEBSOCKET_UTF8_H
#define LULL_BINDINGS_IO_WEBSOCKET_UTF8_H

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, it is between two characters. */
typedef struct Utf8Check {
  unsigned char missing;     /* bytes of the present character */
  unsigned char least, most; /* the range of the next of those */
} Utf8Check;

bool utf8_check_piece(Utf8Check *check, const void *data, size_t size);

static inline bool utf8_is_valid(const void *data, size_t size) {
  Utf8Check check = {0};
  return utf8_check_piece(&check, data, size) && check.missing == 0;
}

#endif

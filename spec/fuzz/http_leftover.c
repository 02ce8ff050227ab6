/* Reads the input as a response that was left in a socket. */
#include <stdint.h>
#include <stdlib.h>

#include "bindings/io/http/client/leftover.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Leftover leftover = {0};
  if (leftover_parse(&leftover, (Span){(const char *)data, size})) {
    Span head = leftover.head;
    if (head.size + leftover.body.size > size || head.data[head.size - 1] != '\n') abort();
  }
  bytes_clear(&leftover.body);
  return 0;
}

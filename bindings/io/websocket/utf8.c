#include "bindings/io/websocket/utf8.h"

#include <stdint.h>
#include <string.h>

/* The narrower ranges exclude overlong forms, surrogates, and what lies past U+10FFFF. */
static bool begin_character(Utf8Check *check, unsigned char lead) {
  check->missing = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
  check->least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  check->most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  return lead >= 0xC2 && lead <= 0xF4;
}

static bool are_eight_ascii(const unsigned char *bytes) {
  uint64_t eight = 0;
  memcpy(&eight, bytes, sizeof eight);
  return (eight & 0x8080808080808080) == 0;
}

bool utf8_check_piece(Utf8Check *check, const void *data, size_t size) {
  const unsigned char *bytes = data;
  for (size_t at = 0; at < size; at++) {
    if (check->missing > 0) {
      if (bytes[at] < check->least || bytes[at] > check->most) return false;
      *check = (Utf8Check){check->missing - 1, 0x80, 0xBF};
    } else if (bytes[at] >= 0x80) {
      if (!begin_character(check, bytes[at])) return false;
    } else if (size - at >= 8 && are_eight_ascii(bytes + at)) {
      at += 7;
    }
  }
  return true;
}

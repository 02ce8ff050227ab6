#include "bindings/json/write.h"

#include <math.h>

#include "runtime/base/text.h"

char *json_write_integer(char *out, lua_Integer value) {
  lua_Unsigned rest = value < 0 ? 0 - (lua_Unsigned)value : (lua_Unsigned)value;
  if (value < 0) *out++ = '-';
  char *end = out + 1;
  for (lua_Unsigned power = 10; power <= rest; power *= 10) end++;
  for (char *digit = end; digit > out; rest /= 10) *--digit = (char)('0' + rest % 10);
  return end;
}

char *json_write_float(char *out, double value, const Simdjson *library) {
  bool is_fixed = value == 0 || (fabs(value) >= 1e-4 && fabs(value) < 1e16);
  FloatFormat format = is_fixed ? FLOAT_FIXED : FLOAT_SCIENTIFIC;
  char *end = library->to_chars(out, out + JSON_NUMBER_ROOM, value, format).end;
  return is_fixed && value == trunc(value) ? mempcpy(end, ".0", 2) : end;
}

static char *write_escape(char *out, unsigned char byte) {
  static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                 ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
  *out++ = '\\';
  if (letters[byte] != '\0') {
    *out++ = letters[byte];
    return out;
  }
  out = mempcpy(out, "u00", 3);
  *out++ = (char)('0' + (byte >> 4));
  *out++ = "0123456789abcdef"[byte & 0xF];
  return out;
}

/* Whether all eight bytes are ASCII that needs no escape. Subtracting sets the top bit of a byte
 * that is below the space, or that the exclusive or has made zero. */
static bool is_plain(uint64_t bytes) {
  const uint64_t ones = 0x0101010101010101;
  uint64_t quotes = bytes ^ ones * '"', backslashes = bytes ^ ones * '\\';
  return ((bytes | (bytes - ones * ' ') | (quotes - ones) | (backslashes - ones)) & ones << 7) == 0;
}

char *json_write_characters(char *out, const char **text, const char *stop, const char *end) {
  const char *at = *text;
  while (at < stop) {
    uint64_t eight = 0;
    if (stop - at >= 8) memcpy(&eight, at, 8);
    unsigned char byte = (unsigned char)*at;
    if (stop - at >= 8 && is_plain(eight)) {
      out = mempcpy(out, at, 8);
      at += 8;
    } else if (byte >= 0x80) {
      const char *next = at;
      text_read_character(&next, end);
      if (next == at + 1) return NULL;
      while (at < next) *out++ = *at++;
    } else if (byte < ' ' || byte == '"' || byte == '\\') {
      out = write_escape(out, (unsigned char)*at++);
    } else {
      *out++ = *at++;
    }
  }
  *text = at;
  return out;
}

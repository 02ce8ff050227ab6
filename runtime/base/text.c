#include "runtime/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ELLIPSIS "..."

void text_append(char *text, size_t size, const char *format, ...) {
  size_t used = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text + used, size - used, format, arguments);
  va_end(arguments);
}

uint32_t text_read_character(const char **text, const char *end) {
  static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)(*text)++;
  if (bytes[0] < 0x80) return bytes[0];
  int more = bytes[0] >= 0xF0 ? 3 : bytes[0] >= 0xE0 ? 2 : 1;
  if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || end - *text < more) return REPLACEMENT_CHARACTER;
  uint32_t character = bytes[0] & (0x3FU >> more);
  for (int i = 1; i <= more; i++) {
    if ((bytes[i] & 0xC0) != 0x80) return REPLACEMENT_CHARACTER;
    character = character << 6 | (bytes[i] & 0x3FU);
  }
  bool is_surrogate = character >= 0xD800 && character <= 0xDFFF;
  if (character < least[more] || character > 0x10FFFF || is_surrogate) return REPLACEMENT_CHARACTER;
  *text += more;
  return character;
}

/* A real REPLACEMENT_CHARACTER takes three bytes. */
bool text_is_utf8(const char *text, size_t size) {
  for (const char *end = text + size; text < end;) {
    const char *next = text;
    if ((unsigned char)*text++ < 0x80) continue;
    if (text_read_character(&next, end) == REPLACEMENT_CHARACTER && next == text) return false;
    text = next;
  }
  return true;
}

size_t text_write_character(char *out, uint32_t character) {
  static const unsigned char lead[] = {0, 0xC0, 0xE0, 0xF0};
  size_t more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  for (size_t i = more; i > 0; i--, character >>= 6) out[i] = (char)(0x80 | (character & 0x3F));
  out[0] = (char)(lead[more] | character);
  return more + 1;
}

/* By the main blocks of Unicode: `wcwidth` would need a locale that the host may not have set. */
static int width_of(uint32_t character) {
  static const struct {
    uint32_t first, last;
    int width;
  } blocks[] = {
      {0x0300, 0x036F, 0}, {0x200B, 0x200F, 0},   {0xFE00, 0xFE0F, 0},   {0x1100, 0x115F, 2},
      {0x2E80, 0xA4CF, 2}, {0xAC00, 0xD7A3, 2},   {0xF900, 0xFAFF, 2},   {0xFF01, 0xFF60, 2},
      {0xFFE0, 0xFFE6, 2}, {0x1F300, 0x1FAFF, 2}, {0x20000, 0x3FFFD, 2},
  };
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
    if (character >= blocks[i].first && character <= blocks[i].last) return blocks[i].width;
  }
  return 1;
}

static uint32_t without_control(uint32_t character) {
  if (character >= '\t' && character <= '\r') return ' ';
  return character < ' ' || (character >= 0x7F && character < 0xA0) ? '?' : character;
}

int text_fit(char *out, size_t capacity, int columns, const char *text, size_t size) {
  const int ellipsis_width = sizeof ELLIPSIS - 1;
  size_t length = 0, cut_length = 0; /* the cut is the last place with room for an ellipsis */
  int width = 0, cut_width = 0;
  for (const char *end = text + size; text < end;) {
    char bytes[4];
    uint32_t character = without_control(text_read_character(&text, end));
    size_t count = text_write_character(bytes, character);
    width += width_of(character);
    if (width > columns || length + count >= capacity) {
      memcpy(out + cut_length, ELLIPSIS, sizeof ELLIPSIS);
      return cut_width + ellipsis_width;
    }
    memcpy(out + length, bytes, count);
    length += count;
    if (width + ellipsis_width <= columns && length + sizeof ELLIPSIS <= capacity) {
      cut_length = length;
      cut_width = width;
    }
  }
  out[length] = '\0';
  return width;
}

static DurationText format_duration(const char *format, Nanoseconds duration, Nanoseconds step,
                                    int steps_in_unit) {
  DurationText result;
  long long steps = duration / step + (duration % step >= step / 2);
  (void)snprintf(result.text, sizeof result.text, format, steps / steps_in_unit,
                 steps % steps_in_unit);
  return result;
}

DurationText text_of_duration(Nanoseconds duration) {
  const Nanoseconds minute = 60 * SECOND;
  if (duration <= 0) return (DurationText){"0 s"};
  if (duration < 10 * MILLISECOND)
    return format_duration("%lld.%02lld ms", duration, MILLISECOND / 100, 100);
  if (duration < SECOND) return format_duration("%lld ms", duration, MILLISECOND, 1);
  if (duration < minute) return format_duration("%lld.%02lld s", duration, SECOND / 100, 100);
  if (duration < 60 * minute) return format_duration("%lld min %02lld s", duration, SECOND, 60);
  return format_duration("%lld h %02lld min", duration, minute, 60);
}

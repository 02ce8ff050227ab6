/* UTF-8; and users' text and times, made fit for a report. */
#ifndef LULL_RUNTIME_BASE_TEXT_H
#define LULL_RUNTIME_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#include "runtime/base/nanoseconds.h"

#define REPLACEMENT_CHARACTER 0xFFFD

/* Reads the UTF-8 character at `*text`, which is before `end`, and moves past it. A byte that
 * begins no valid character reads as REPLACEMENT_CHARACTER. */
uint32_t text_read_character(const char **text, const char *end);

bool text_is_utf8(const char *text, size_t size);

/* Writes one to four bytes, and returns their count. */
size_t text_write_character(char *out, uint32_t character);

/* Copies `text` as one line of valid UTF-8 without control characters. If it takes more than
 * `columns` of a terminal, or than `capacity` bytes, it is cut short with "...". Returns its width.
 */
int text_fit(char *out, size_t capacity, int columns, const char *text, size_t size);

/* Appends to the string in `text`, as much as fits. */
void text_append(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

typedef struct DurationText {
  char text[24];
} DurationText;

/* Such as "0 s", "0.25 ms", "120 ms", "2.00 s" or "3 h 05 min", in every locale. */
DurationText text_of_duration(Nanoseconds duration);

#endif

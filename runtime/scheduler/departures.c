#include "runtime/scheduler/departures.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_CHOICES "none"
#define KEY_DIGITS (KEY_BITS / 4)
#define LONGEST_TEXT sizeof ",h0123456789-18446744073709551615"

static const char letters[CHOICE_KINDS + 1] = "dlsxthaf";

/* Reads one departure and the comma after it. Returns the rest of the text, or NULL. */
static const char *read_one(const char *text, Departure *departure) {
  const char *letter = memchr(letters, *text, CHOICE_KINDS);
  if (letter == NULL || strspn(++text, "0123456789abcdef") != KEY_DIGITS) return NULL;
  const char *value = text + KEY_DIGITS;
  if (*value++ != '-' || *value < '1' || *value > '9') return NULL;
  char *end;
  errno = 0;
  *departure = (Departure){(ChoiceKind)(letter - letters), strtoull(text, NULL, 16),
                           strtoull(value, &end, 10)};
  if (errno != 0) return NULL;
  if (*end == ',' && end[1] != '\0') return end + 1;
  return *end == '\0' ? end : NULL;
}

bool departures_are_valid(const char *text) {
  if (strcmp(text, ALL_CHOICES) == 0 || strcmp(text, NO_CHOICES) == 0) return true;
  do {
    text = read_one(text, &(Departure){0});
  } while (text != NULL && *text != '\0');
  return text != NULL;
}

static int compare(const void *left, const void *right) {
  const Departure *a = left, *b = right;
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return (int)a->kind - (int)b->kind;
}

Departure *departures_parse(const char *text, size_t *count) {
  Departure *list = calloc(strlen(text) / KEY_DIGITS + 1, sizeof *list);
  if (list == NULL) return NULL;
  for (*count = 0; (text = read_one(text, &list[*count])) != NULL;) ++*count;
  qsort(list, *count, sizeof *list, compare);
  return list;
}

char *departures_format(const Departure *list, size_t count) {
  if (count == 0) return strdup(NO_CHOICES);
  char *text = calloc(count, LONGEST_TEXT), *end = text;
  for (size_t index = 0; text != NULL && index < count; index++) {
    const Departure *each = &list[index];
    end += snprintf(end, LONGEST_TEXT, "%s%c%0*" PRIx64 "-%" PRIu64, index > 0 ? "," : "",
                    letters[each->kind], KEY_DIGITS, each->key, each->value);
  }
  return text;
}

uint64_t departures_find(const Departure *list, size_t count, ChoiceKind kind, uint64_t key) {
  const Departure *found =
      bsearch(&(Departure){.kind = kind, .key = key}, list, count, sizeof *list, compare);
  return found != NULL ? found->value : 0;
}

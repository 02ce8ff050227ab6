/* A second look at a text that simdjson has refused. simdjson says neither where a text is wrong
 * nor, in a user's terms, why; and it refuses integers beyond 64 bits, which are valid JSON. */
#ifndef LULL_BINDINGS_JSON_REVIEW_H
#define LULL_BINDINGS_JSON_REVIEW_H

#include "runtime/base/bytes.h"

typedef struct JsonFault {
  char cause[96];      /* empty if the text is valid */
  size_t line, column; /* from 1; a column is a character */
} JsonFault;

/* Finds the first fault of `text`, which a NUL follows. If there is none, `widened` gets the text
 * with each long integer written as a float. False if memory ran out. */
bool json_review(const char *text, size_t size, JsonFault *fault, Bytes *widened);

#endif

/* Reads a response that was left in a socket when libcurl gave up on it. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_LEFTOVER_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_LEFTOVER_H

#include "bindings/io/http/fields.h"
#include "runtime/base/bytes.h"

typedef struct Leftover {
  int status;
  Span head;  /* a part of the text: from the status line to the empty line */
  Bytes body; /* for the caller to clear */
} Leftover;

/* Whether `text` begins with a whole response, after any interim ones. Never, in a build without
 * llhttp. `leftover` starts zeroed. */
bool leftover_parse(Leftover *leftover, Span text);

#endif

/* The head of a response, as the server writes it. */
#ifndef LULL_BINDINGS_IO_HTTP_RESPONSE_H
#define LULL_BINDINGS_IO_HTTP_RESPONSE_H

#include <stdint.h>

#include "bindings/io/http/fields.h"
#include "runtime/base/bytes.h"

/* How the client finds the end of a streamed body. */
typedef enum Framing {
  FRAMING_NO_BODY,
  FRAMING_LENGTH,
  FRAMING_CHUNKS,
  FRAMING_CLOSE /* by the end of the connection, since HTTP/1.0 has no chunks */
} Framing;

typedef struct Response {
  int status; /* 101, or from 200 to 599 */
  Span body;
  bool is_streamed; /* the body is not in `body`, but is written after the head */
  bool omits_body;  /* it answers HEAD */
  bool is_old;      /* it answers HTTP/1.0 */
  bool keeps_alive; /* a field may turn this off */
  Framing framing;  /* of a streamed body; response_format sets it */
  uint64_t length;  /* with FRAMING_LENGTH */
} Response;

/* Appends to `head` the head of the response, with the fields in the table at `index` unless that
 * is 0, and empties a body that must not be sent. Returns as fields_visit. May raise. */
const char *response_format(lua_State *L, Response *response, int index, Bytes *head);

#endif

#include "bindings/io/http/client/leftover.h"

#ifdef LULL_HAVE_LLHTTP
#include <llhttp.h>

static int on_body(llhttp_t *parser, const char *data, size_t size) {
  return bytes_append(parser->data, data, size) ? HPE_OK : -1;
}

static int on_message_complete(llhttp_t *parser) {
  (void)parser;
  return HPE_PAUSED;
}

bool leftover_parse(Leftover *leftover, Span text) {
  static const llhttp_settings_t settings = {.on_body = on_body,
                                             .on_message_complete = on_message_complete};
  llhttp_t parser;
  llhttp_errno_t result;
  do {
    const char *end = memmem(text.data, text.size, "\r\n\r\n", 4);
    if (end == NULL) return false;
    leftover->head = (Span){text.data, (size_t)(end + 4 - text.data)};
    text = (Span){end + 4, text.size - leftover->head.size};
    llhttp_init(&parser, HTTP_RESPONSE, &settings);
    parser.data = &leftover->body;
    result = llhttp_execute(&parser, leftover->head.data, leftover->head.size);
    if (leftover->body.size > 0) return false; /* a bare CR or LF ended the head before that */
  } while (result == HPE_PAUSED && parser.status_code < 200);
  leftover->status = parser.status_code;
  if (result == HPE_OK) result = llhttp_execute(&parser, text.data, text.size);
  if (result == HPE_OK) result = llhttp_finish(&parser);
  return result == HPE_PAUSED && leftover->status >= 200;
}

#else

bool leftover_parse(Leftover *leftover, Span text) {
  (void)leftover, (void)text;
  return false;
}

#endif

/* Requests, read from bytes that arrive in any pieces. llhttp finds where a request ends. This
 * layer adds the limits, and refuses whatever a proxy in front might have framed differently,
 * however lenient the llhttp at hand is: a bare CR or LF, a folded line, any coding but chunked. */
#ifndef LULL_BINDINGS_IO_HTTP_PARSER_H
#define LULL_BINDINGS_IO_HTTP_PARSER_H

#include <llhttp.h>

#include "bindings/io/http/target.h"
#include "runtime/base/bytes.h"

typedef struct RequestLimits {
  size_t header, body;
} RequestLimits;

typedef enum RequestStage {
  REQUEST_ABSENT, /* nothing but empty lines has come */
  REQUEST_HEAD,
  REQUEST_BODY,
  REQUEST_COMPLETE,
  REQUEST_REFUSED
} RequestStage;

typedef struct Parser {
  llhttp_t llhttp;
  RequestLimits limits;
  RequestStage stage;
  Bytes head, body;
  size_t allowance; /* how many more bytes may come that are not the body's own */
  size_t data_left; /* of the body or chunk that is being read */
  char previous;    /* the last byte outside the data */
  bool after_data;  /* a chunk's CRLF is due */
  bool has_request_line;

  /* Of a refused request. */
  int status;
  const char *reason;

  /* Known once the head is complete. The spans lie in `head`. */
  Span target_text, fields;
  Target target;
  bool is_old; /* HTTP/1.0 */
  bool keeps_alive, expects_continue;
} Parser;

/* The parser's memory must be zeroed, or have been a parser. Call it between requests, and to free
 * what the last one holds. */
void parser_reset(Parser *parser, RequestLimits limits);

/* Returns how many of the bytes it took: all, unless the request was completed or refused. */
size_t parser_feed(Parser *parser, const char *data, size_t size);

void parser_refuse(Parser *parser, int status, const char *reason);

static inline bool parser_is_done(const Parser *parser) {
  return parser->stage >= REQUEST_COMPLETE;
}

static inline bool parser_method_is_head(const Parser *parser) {
  return parser->llhttp.method == HTTP_HEAD;
}

/* Pushes the table of a complete request. May raise. */
void parser_push_request(lua_State *L, const Parser *parser);

#endif

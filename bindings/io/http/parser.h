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
  Bytes head;
  Bytes body;        /* its user may take bytes off the front at any time */
  size_t body_size;  /* all that has been added to `body` */
  size_t line_start; /* in `head`, of the line that llhttp has not been given */
  size_t allowance;  /* how many more bytes may come that are not the body's own */
  size_t data_left;  /* of the body or chunk that is being read */
  char previous;     /* the last byte outside the data */
  bool has_moved;    /* `head` has, since its first line was read */
  bool after_data;   /* a chunk's CRLF is due */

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

/* Returns how many of the bytes it took: all, unless they ended the head or the request, or the
 * request was refused. */
size_t parser_feed(Parser *parser, const char *data, size_t size);

/* Changes the limit of the body that is being read, which may refuse the request. */
void parser_limit_body(Parser *parser, size_t limit);

void parser_refuse(Parser *parser, int status, const char *reason);

static inline bool parser_is_done(const Parser *parser) {
  return parser->stage >= REQUEST_COMPLETE;
}

static inline bool parser_method_is_head(const Parser *parser) {
  return parser->llhttp.method == HTTP_HEAD;
}

/* Pushes the table of a request whose head is complete, without its body. May raise. */
void parser_push_head(lua_State *L, const Parser *parser);

#endif

#include "bindings/io/http/target.h"

#ifdef LULL_HAVE_LLHTTP
#include "bindings/io/http/parser.h"

/* The framing that a chunk may have for nothing, however small it is. What it has beyond this and
 * its own size counts as header. */
#define CHUNK_FRAMING 24

static const char unknown_method[] = "the method is not supported";
static const char bad_request_line[] = "expected a method, a target and HTTP/1.1 or HTTP/1.0";

void parser_refuse(Parser *parser, int status, const char *reason) {
  if (parser->stage == REQUEST_REFUSED) return;
  parser->stage = REQUEST_REFUSED;
  parser->status = status;
  parser->reason = reason;
}

/* The same, for llhttp's callbacks to return. */
static int refuse(Parser *parser, int status, const char *reason) {
  parser_refuse(parser, status, reason);
  return -1;
}

void parser_limit_body(Parser *parser, size_t limit) {
  parser->limits.body = limit;
  if (parser->body_size > limit || parser->data_left > limit - parser->body_size)
    parser_refuse(parser, 413, "the body is too large");
}

/* The head */

static Span head_of(const Parser *parser) { return (Span){parser->head.data, parser->head.size}; }

static bool is_exactly(Span span, const char *word) {
  return span.size == strlen(word) && memcmp(span.data, word, span.size) == 0;
}

/* Splits the head, whose first line is complete. */
static void read_request_line(Parser *parser) {
  parser->fields = head_of(parser);
  Span line = span_take(&parser->fields, '\r');
  Span method = span_take(&line, ' ');
  parser->target_text = span_take(&line, ' ');
  parser->is_old = span_is(line, "http/1.0");
  if (!parser->is_old && !span_is(line, "http/1.1"))
    parser_refuse(parser, 400, bad_request_line);
  else if (is_exactly(method, "CONNECT") || is_exactly(method, "PRI")) /* llhttp knows both */
    parser_refuse(parser, 501, unknown_method);
  else if (!target_split(parser->target_text, &parser->target) ||
           (parser->target.path.data[0] == '*' && !is_exactly(method, "OPTIONS")))
    parser_refuse(parser, 400, "the target is malformed");
}

static int read_fields(Parser *parser) {
  int hosts = 0, codings = 0;
  bool lists_close = false, lists_keep_alive = false;
  Span lines = parser->fields;
  for (Field field; fields_next(&lines, &field);) {
    if (!span_is_token(field.name)) return refuse(parser, 400, "a header's name is malformed");
    if (span_is(field.name, "host") && (++hosts > 1 || !target_is_host(field.value)))
      return refuse(parser, 400, hosts > 1 ? "Host is repeated" : "Host is malformed");
    if (span_is(field.name, "connection")) {
      lists_close |= span_lists(field.value, "close");
      lists_keep_alive |= span_lists(field.value, "keep-alive");
    }
    if (span_is(field.name, "transfer-encoding") &&
        (++codings > 1 || parser->is_old || !span_is(field.value, "chunked") ||
         !(parser->llhttp.flags & F_CHUNKED)))
      return refuse(parser, 400, "Transfer-Encoding can only be chunked, once, in HTTP/1.1");
    if (span_is(field.name, "expect") && !parser->is_old) {
      if (!span_is(field.value, "100-continue"))
        return refuse(parser, 417, "only 100-continue can be expected");
      parser->expects_continue = true;
    }
  }
  parser->keeps_alive = !lists_close && (lists_keep_alive || !parser->is_old);
  return 0;
}

/* llhttp's callbacks */

/* Refuses a body as soon as the length of it, or of a chunk, is known to be too much. */
static int expect_data(Parser *parser) {
  uint64_t size = parser->llhttp.content_length;
  parser->data_left = size < SIZE_MAX ? (size_t)size : SIZE_MAX;
  parser_limit_body(parser, parser->limits.body);
  return parser->stage == REQUEST_REFUSED ? -1 : 0;
}

static int on_headers_complete(llhttp_t *llhttp) {
  Parser *parser = llhttp->data;
  if (read_fields(parser) != 0) return -1;
  parser->stage = REQUEST_BODY;
  parser->allowance = parser->limits.header;
  return expect_data(parser);
}

static int on_chunk_header(llhttp_t *llhttp) {
  Parser *parser = llhttp->data;
  if (expect_data(parser) != 0) return -1;
  size_t spent = parser->limits.header - parser->allowance;
  size_t earned = CHUNK_FRAMING + parser->data_left;
  parser->allowance += spent < earned ? spent : earned;
  return 0;
}

static int on_message_complete(llhttp_t *llhttp) {
  Parser *parser = llhttp->data;
  parser->stage = REQUEST_COMPLETE;
  return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_headers_complete = on_headers_complete,
    .on_chunk_header = on_chunk_header,
    .on_message_complete = on_message_complete,
};

void parser_reset(Parser *parser, RequestLimits limits) {
  bytes_clear(&parser->head);
  bytes_clear(&parser->body);
  *parser = (Parser){.limits = limits, .allowance = limits.header, .previous = '\n'};
  llhttp_init(&parser->llhttp, HTTP_REQUEST, &settings);
  parser->llhttp.data = parser;
}

/* Feeding. llhttp gets data, or at most one line, at a time: so each byte is known to be one or the
 * other before llhttp acts on it, and a request always ends where a piece does. */

/* llhttp knows the methods of RTSP too, and objects to those only when it reads "HTTP". */
static bool is_unknown_method(const Parser *parser, llhttp_errno_t error) {
  Span head = head_of(parser);
  return (error == HPE_INVALID_METHOD || error == HPE_INVALID_CONSTANT) &&
         parser->line_start == 0 && span_is_token(span_take(&head, ' ')) &&
         memcmp(parser->fields.data - sizeof "HTTP/1.1", "HTTP", 4) == 0;
}

static void execute(Parser *parser, Span piece) {
  llhttp_errno_t error = llhttp_execute(&parser->llhttp, piece.data, piece.size);
  if (error == HPE_OK || parser_is_done(parser)) return;
  if (is_unknown_method(parser, error))
    parser_refuse(parser, 501, unknown_method);
  else
    parser_refuse(parser, 400, llhttp_get_error_reason(&parser->llhttp));
}

static bool keep(Parser *parser, Bytes *bytes, Span piece) {
  if (bytes_append(bytes, piece.data, piece.size)) return true;
  parser_refuse(parser, 503, "not enough memory");
  return false;
}

static size_t feed_data(Parser *parser, Span piece) {
  if (piece.size > parser->data_left) piece.size = parser->data_left;
  parser->data_left -= piece.size;
  parser->body_size += piece.size;
  parser->after_data = true;
  if (keep(parser, &parser->body, piece)) execute(parser, piece);
  return piece.size;
}

/* What is wrong with the next piece of a line, or NULL. */
static const char *fault_in_line(const Parser *parser, Span piece) {
  char first = piece.data[0];
  if (parser->after_data && first != '\r') return "a chunk is longer than its size";
  if (parser->previous == '\n' && (first == ' ' || first == '\t'))
    return "a line begins with white space";
  /* Where a CR must be if the piece ends its line, and the one place where it may be otherwise. */
  bool ends = piece.data[piece.size - 1] == '\n';
  const char *carriage_return = memchr(piece.data, '\r', piece.size);
  const char *place = piece.data + piece.size - (ends && piece.size > 1 ? 2 : 1);
  bool is_sound = parser->previous == '\r'  ? first == '\n'
                  : carriage_return == NULL ? !ends
                                            : carriage_return == place;
  return is_sound ? NULL : "a line does not end in CRLF";
}

/* White space after a value is no part of it, but llhttp refuses some. */
static void execute_field(Parser *parser, Span line) {
  Span text = {line.data, line.size - 2};
  while (text.size > 0 && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t'))
    text.size--;
  bool is_padded = text.size < line.size - 2;
  execute(parser, is_padded ? text : line);
  if (is_padded && !parser_is_done(parser)) execute(parser, SPAN("\r\n"));
}

/* The head goes to llhttp in whole lines. The request line is judged as soon as it is there, since
 * an HTTP/0.9 client sends nothing more; and so is the first byte, which tells TLS from HTTP. */
static void feed_head(Parser *parser, Span piece) {
  if (parser->stage == REQUEST_ABSENT && !span_is_token((Span){piece.data, 1})) {
    parser_refuse(parser, 400, bad_request_line);
    return;
  }
  parser->stage = REQUEST_HEAD;
  if (parser->line_start > 0 && piece.size > parser->head.capacity - parser->head.size)
    parser->has_moved = true;
  if (!keep(parser, &parser->head, piece) || parser->previous != '\n') return;
  Span line = {parser->head.data + parser->line_start, parser->head.size - parser->line_start};
  /* The spans of the request line are made anew if the head has moved as it grew. */
  if (parser->line_start == 0 || (line.size == 2 && parser->has_moved)) read_request_line(parser);
  if (line.size == 2) parser->fields.size = (size_t)(line.data - parser->fields.data);
  if (parser->stage == REQUEST_HEAD) execute_field(parser, line);
  parser->line_start = parser->head.size;
}

static size_t feed_line(Parser *parser, Span piece) {
  if (parser->allowance == 0) {
    parser_refuse(parser, 431, "the headers are too large");
    return 0;
  }
  if (piece.size > parser->allowance) piece.size = parser->allowance;
  const char *line_feed = memchr(piece.data, '\n', piece.size);
  if (line_feed != NULL) piece.size = (size_t)(line_feed - piece.data) + 1;
  const char *fault = fault_in_line(parser, piece);
  parser->allowance -= piece.size;
  parser->previous = piece.data[piece.size - 1];
  parser->after_data = false;
  if (fault != NULL)
    parser_refuse(parser, 400, fault);
  else if (parser->stage == REQUEST_BODY)
    execute(parser, piece);
  else if (parser->stage == REQUEST_HEAD || (piece.data[0] != '\r' && piece.data[0] != '\n'))
    feed_head(parser, piece);
  return piece.size;
}

size_t parser_feed(Parser *parser, const char *data, size_t size) {
  size_t used = 0;
  while (used < size && !parser_is_done(parser)) {
    Span rest = {data + used, size - used};
    bool had_head = parser->stage == REQUEST_BODY;
    used += parser->data_left > 0 ? feed_data(parser, rest) : feed_line(parser, rest);
    if (!had_head && parser->stage == REQUEST_BODY) break;
  }
  return used;
}

void parser_push_head(lua_State *L, const Parser *parser) {
  lua_createtable(L, 0, 7);
  lua_pushstring(L, llhttp_method_name(parser->llhttp.method));
  lua_setfield(L, -2, "method");
  lua_pushlstring(L, parser->target_text.data, parser->target_text.size);
  lua_setfield(L, -2, "target");
  target_push_path(L, &parser->target);
  lua_setfield(L, -2, "path");
  target_push_query(L, &parser->target);
  lua_setfield(L, -2, "query");
  fields_push(L, parser->fields);
  if (parser->target.host.size > 0) { /* RFC 9112, section 3.2.2 */
    lua_pushlstring(L, parser->target.host.data, parser->target.host.size);
    lua_setfield(L, -2, "host");
  }
  lua_setfield(L, -2, "headers");
}

#endif

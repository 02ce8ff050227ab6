#include "bindings/io/http/response.h"

#include <stdio.h>
#include <time.h>

#include "runtime/base/traceback.h"
#include "runtime/scheduler/loop.h"

/* llhttp's own names are in the form NOT_FOUND, and it aborts on a status that it does not know. */
static const char *reason_phrase(int status) {
  switch (status) {
  case 101: return "Switching Protocols";
  case 200: return "OK";
  case 201: return "Created";
  case 202: return "Accepted";
  case 203: return "Non-Authoritative Information";
  case 204: return "No Content";
  case 205: return "Reset Content";
  case 206: return "Partial Content";
  case 300: return "Multiple Choices";
  case 301: return "Moved Permanently";
  case 302: return "Found";
  case 303: return "See Other";
  case 304: return "Not Modified";
  case 307: return "Temporary Redirect";
  case 308: return "Permanent Redirect";
  case 400: return "Bad Request";
  case 401: return "Unauthorized";
  case 402: return "Payment Required";
  case 403: return "Forbidden";
  case 404: return "Not Found";
  case 405: return "Method Not Allowed";
  case 406: return "Not Acceptable";
  case 408: return "Request Timeout";
  case 409: return "Conflict";
  case 410: return "Gone";
  case 411: return "Length Required";
  case 412: return "Precondition Failed";
  case 413: return "Content Too Large";
  case 414: return "URI Too Long";
  case 415: return "Unsupported Media Type";
  case 416: return "Range Not Satisfiable";
  case 417: return "Expectation Failed";
  case 422: return "Unprocessable Content";
  case 426: return "Upgrade Required";
  case 428: return "Precondition Required";
  case 429: return "Too Many Requests";
  case 431: return "Request Header Fields Too Large";
  case 500: return "Internal Server Error";
  case 501: return "Not Implemented";
  case 502: return "Bad Gateway";
  case 503: return "Service Unavailable";
  case 504: return "Gateway Timeout";
  default: return "";
  }
}

typedef struct DateField {
  time_t second;
  size_t size;
  char text[48];
} DateField;

/* Formatted once a second, and not by strftime, whose names follow the locale. */
static Span date_now(lua_State *L) {
  static _Thread_local DateField latest;
  DateField *date = &latest;
  static const char days[] = "SunMonTueWedThuFriSat";
  static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
  Loop *loop = loop_of(L);
  time_t now = loop_is_simulated(loop) ? (time_t)clock_date(loop_clock(loop)) : time(NULL);
  struct tm utc;
  if (now != date->second && gmtime_r(&now, &utc) != NULL) {
    int size =
        snprintf(date->text, sizeof date->text, "date: %.3s, %02d %.3s %d %02d:%02d:%02d GMT\r\n",
                 days + 3 * utc.tm_wday, utc.tm_mday, months + 3 * utc.tm_mon, utc.tm_year + 1900,
                 utc.tm_hour, utc.tm_min, utc.tm_sec);
    date->size = size > 0 && (size_t)size < sizeof date->text ? (size_t)size : 0;
    date->second = now;
  }
  return (Span){date->text, date->size};
}

typedef struct Draft {
  Response *response;
  Bytes *head;
  bool has_date, has_length, has_bad_length;
} Draft;

static inline void add(lua_State *L, Bytes *head, Span text) {
  if (!bytes_append(head, text.data, text.size)) raise_out_of_memory(L);
}

static void add_number(lua_State *L, Bytes *head, size_t number) {
  char digits[24], *first = digits + sizeof digits;
  do *--first = (char)('0' + number % 10);
  while ((number /= 10) > 0);
  add(L, head, (Span){first, (size_t)(digits + sizeof digits - first)});
}

/* A 205 has no content either, but unlike these it has to say so. */
static bool has_framing(int status) { return status != 101 && status != 204 && status != 304; }

static bool can_have_body(int status) { return has_framing(status) && status != 205; }

static bool read_length(Span text, uint64_t *length) {
  text = span_trim(text);
  *length = 0;
  for (size_t i = 0; i < text.size; i++) {
    if (text.data[i] < '0' || text.data[i] > '9' || *length > INT64_MAX / 10) return false;
    *length = *length * 10 + (uint64_t)(text.data[i] - '0');
  }
  return text.size > 0;
}

/* A handler may state the length of a body that is not at hand: one that is streamed, or that was
 * not made because the request is HEAD. */
static bool takes_length(Draft *draft, const Field *field) {
  Response *response = draft->response;
  if (!(response->is_streamed || (response->omits_body && response->body.size == 0)) ||
      !can_have_body(response->status) || !span_is(field->name, "content-length"))
    return false;
  bool is_first = !draft->has_length;
  draft->has_length = true;
  if (response->is_streamed && !(is_first && read_length(field->value, &response->length)))
    draft->has_bad_length = true;
  return is_first;
}

static void add_field(lua_State *L, const Field *field, void *context) {
  Draft *draft = context;
  if (span_is(field->name, "connection") && draft->response->status != 101) {
    if (span_lists(field->value, "close")) draft->response->keeps_alive = false;
    return;
  }
  if (field_is_framing(field) && !takes_length(draft, field)) return;
  if (span_is(field->name, "date")) draft->has_date = true;
  add(L, draft->head, field->name);
  add(L, draft->head, SPAN(": "));
  add(L, draft->head, field->value);
  add(L, draft->head, SPAN("\r\n"));
}

static void add_status_line(lua_State *L, Bytes *head, int status) {
  char start[] = "HTTP/1.1 ... ";
  start[9] = (char)('0' + status / 100);
  start[10] = (char)('0' + status / 10 % 10);
  start[11] = (char)('0' + status % 10);
  const char *phrase = reason_phrase(status);
  add(L, head, (Span){start, sizeof start - 1});
  add(L, head, (Span){phrase, strlen(phrase)});
  add(L, head, SPAN("\r\n"));
}

static Framing framing_of(const Draft *draft) {
  const Response *response = draft->response;
  if (response->omits_body) return FRAMING_NO_BODY;
  return draft->has_length ? FRAMING_LENGTH : response->is_old ? FRAMING_CLOSE : FRAMING_CHUNKS;
}

static void add_framing(lua_State *L, const Draft *draft) {
  Response *response = draft->response;
  if (!can_have_body(response->status)) response->body.size = 0;
  if (response->is_streamed && can_have_body(response->status)) {
    response->framing = framing_of(draft);
    if (response->framing == FRAMING_CLOSE) response->keeps_alive = false;
    if (response->framing == FRAMING_CHUNKS)
      add(L, draft->head, SPAN("transfer-encoding: chunked\r\n"));
  } else if (!draft->has_length && has_framing(response->status)) {
    add(L, draft->head, SPAN("content-length: "));
    add_number(L, draft->head, response->body.size);
    add(L, draft->head, SPAN("\r\n"));
  }
  if (response->omits_body) response->body.size = 0;
}

const char *response_format(lua_State *L, Response *response, int index, Bytes *head) {
  response->framing = FRAMING_NO_BODY;
  add_status_line(L, head, response->status);
  Draft draft = {.response = response, .head = head};
  const char *fault = index != 0 ? fields_visit(L, index, add_field, &draft) : NULL;
  if (fault != NULL) return fault;
  if (draft.has_bad_length)
    return lua_pushliteral(L, "header 'content-length' is not one whole number");
  if (!draft.has_date) add(L, head, date_now(L));
  add_framing(L, &draft);
  if (!response->keeps_alive)
    add(L, head, SPAN("connection: close\r\n"));
  else if (response->is_old)
    add(L, head, SPAN("connection: keep-alive\r\n"));
  add(L, head, SPAN("\r\n"));
  return NULL;
}

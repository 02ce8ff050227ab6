/* Feeds the input to the request parser twice, whole and in small pieces. Both must give the same
 * requests and the same refusal, and each request must keep the promises made to a handler.
 * The first three bytes choose the limits and the size of the pieces. */
#include <lauxlib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "bindings/io/http/parser.h"

#define REQUIRE(condition)                                                                         \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      (void)fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
      abort();                                                                                     \
    }                                                                                              \
  } while (0)

static Span string_at(lua_State *L, int index) {
  Span span;
  REQUIRE(lua_type(L, index) == LUA_TSTRING);
  span.data = lua_tolstring(L, index, &span.size);
  return span;
}

/* The table on top keeps the text alive. */
static Span string_field(lua_State *L, const char *key) {
  lua_getfield(L, -1, key);
  Span span = string_at(L, -1);
  lua_pop(L, 1);
  return span;
}

static bool has_any(Span text, Span bytes) {
  for (size_t i = 0; i < bytes.size; i++)
    if (memchr(text.data, bytes.data[i], text.size) != NULL) return true;
  return false;
}

static void check_field(lua_State *L, const Field *field, void *context) {
  (void)L, (void)context;
  for (size_t i = 0; i < field->name.size; i++)
    REQUIRE(field->name.data[i] == ascii_lower(field->name.data[i]));
}

/* Whatever headers came in can be sent on, and they account for the body. */
static void check_headers(lua_State *L, size_t body_size) {
  lua_getfield(L, -1, "headers");
  REQUIRE(fields_visit(L, lua_gettop(L), check_field, NULL) == NULL);
  bool is_chunked = lua_getfield(L, -1, "transfer-encoding") != LUA_TNIL;
  bool has_length = lua_getfield(L, -2, "content-length") != LUA_TNIL;
  REQUIRE(!is_chunked || (!has_length && span_is(string_at(L, -2), "chunked")));
  if (has_length) {
    char *end;
    REQUIRE(strtoull(string_at(L, -1).data, &end, 10) == body_size && *end == '\0');
  }
  REQUIRE(is_chunked || has_length || body_size == 0);
  lua_pop(L, 3);
}

static void check_request(lua_State *L, const Parser *parser) {
  parser_push_head(L, parser);
  Span path = string_field(L, "path"), target = string_field(L, "target");
  REQUIRE(path.data[0] == '/' || span_is(path, "*"));
  REQUIRE(path.size <= target.size && !has_any(path, SPAN("\0")));
  REQUIRE(!has_any(target, SPAN("\0\r\n\t ")));
  check_headers(L, parser->body.size);
  lua_getfield(L, -1, "query");
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
    REQUIRE(string_at(L, -2).size + string_at(L, -1).size < target.size);
  lua_pop(L, 2);
}

static void record(Bytes *log, const void *data, size_t size) {
  REQUIRE(bytes_append(log, data, size));
}

/* Logs each request with where it ended, and last whether the input was refused. A request that
 * has two faults may be refused for either. */
static Bytes parse(lua_State *L, Span input, RequestLimits limits, size_t step) {
  Bytes log = {0};
  Parser parser = {0};
  parser_reset(&parser, limits);
  for (size_t used = 0; used < input.size && parser.stage != REQUEST_REFUSED;) {
    size_t size = input.size - used < step ? input.size - used : step;
    size_t taken = parser_feed(&parser, input.data + used, size);
    REQUIRE(taken == size || (taken < size && parser.stage >= REQUEST_BODY));
    REQUIRE(parser.head.size <= limits.header && parser.body.size <= limits.body);
    used += taken;
    if (parser.stage != REQUEST_COMPLETE) continue;
    check_request(L, &parser);
    record(&log, &used, sizeof used);
    record(&log, parser.head.data, parser.head.size);
    record(&log, parser.body.data, parser.body.size);
    parser_reset(&parser, limits);
  }
  bool is_refused = parser.stage == REQUEST_REFUSED;
  REQUIRE(!is_refused || (parser.status >= 400 && parser.reason != NULL));
  record(&log, &is_refused, sizeof is_refused);
  parser_reset(&parser, limits);
  return log;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 3) return 0;
  RequestLimits limits = {.header = 1 + data[0] * (size_t)4, .body = data[1]};
  Span input = {(const char *)data + 3, size - 3};
  lua_State *L = luaL_newstate();
  REQUIRE(L != NULL);

  Bytes whole = parse(L, input, limits, SIZE_MAX);
  Bytes pieces = parse(L, input, limits, 1 + data[2] % 8);
  REQUIRE(whole.size == pieces.size && memcmp(whole.data, pieces.data, whole.size) == 0);
  bytes_clear(&whole);
  bytes_clear(&pieces);

  /* These also take text that llhttp has not seen: a response's fields come from libcurl. */
  fields_push(L, input);
  Target target;
  if (target_split(input, &target)) {
    target_push_path(L, &target);
    target_push_query(L, &target);
  }
  lua_close(L);
  return 0;
}

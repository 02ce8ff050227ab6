/* Decodes the input as a response's body twice, whole and in small pieces. If both succeed they
 * must give the same bytes, and neither may ask for more once it has all. The first two bytes
 * choose the codings and the size of the pieces. */
#include <lauxlib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "bindings/io/http/client/decoder.h"

#define REQUIRE(condition)                                                                         \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      (void)fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
      abort();                                                                                     \
    }                                                                                              \
  } while (0)

#define MOST_OUTPUT ((size_t)256 * 1024)

/* Gives the last result of decoder_read. */
static ssize_t decode(lua_State *L, const char *fields, Span rest, size_t piece, Bytes *output) {
  Decoder decoder = {0};
  Bytes input = {0};
  REQUIRE(decoder_open(L, &decoder, (Span){fields, strlen(fields)}) == 0 && decoder.count > 0);
  ssize_t count = 0;
  while ((count >= 0 || count == UV_EAGAIN) && output->size < MOST_OUTPUT) {
    if (count == UV_EAGAIN) {
      REQUIRE(rest.size > 0);
      size_t size = piece < rest.size ? piece : rest.size;
      REQUIRE(bytes_append(&input, rest.data, size));
      rest = (Span){rest.data + size, rest.size - size};
    }
    REQUIRE(bytes_reserve(output, piece));
    count = decoder_read(&decoder, &input, rest.size == 0, output->data + output->size, piece);
    if (count > 0) output->size += (size_t)count;
  }
  decoder_close(&decoder);
  bytes_clear(&input);
  return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *const codings[] = {
      "content-encoding: gzip", "content-encoding: deflate", "content-encoding: br",
      "content-encoding: zstd", "content-encoding: deflate, identity\ncontent-encoding: deflate"};
  static lua_State *L;
  if (L == NULL) L = luaL_newstate();
  if (size < 2) return 0;
  const char *fields = codings[data[0] % (sizeof codings / sizeof *codings)];
  Span body = {(const char *)data + 2, size - 2};
  Bytes whole = {0}, pieced = {0};
  ssize_t first = decode(L, fields, body, MOST_OUTPUT, &whole);
  ssize_t second = decode(L, fields, body, 1 + (size_t)data[1], &pieced);
  if (first == UV_EOF && second == UV_EOF)
    REQUIRE(whole.size == pieced.size && memcmp(whole.data, pieced.data, whole.size) == 0);
  bytes_clear(&whole);
  bytes_clear(&pieced);
  return 0;
}

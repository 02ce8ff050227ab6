/* lull links neither simdjson nor the C++ library, which would slow the start of every program. So
 * this file may use no symbol of theirs: it calls simdjson through virtual methods alone, and takes
 * its buffers from malloc, where simdjson's own dom::parser would use `new`. */
#include "bindings/json/parser.h"

#include <simdjson.h>

#include <cstdlib>
#include <cstring>
#include <new>

using simdjson::SIMDJSON_PADDING;
using Implementation = simdjson::internal::atomic_ptr<const simdjson::implementation>;
using Engine = std::unique_ptr<simdjson::internal::dom_parser_implementation>;

/* Its destructor never runs, since `document` does not own the buffers that it points to. They lie
 * after this struct, in the same allocation. */
struct JsonParser {
  Engine engine;
  simdjson::dom::document document;
  uint8_t *text; /* a copy, because simdjson reads past the end */
};

/* The sizes are the worst cases that simdjson's document::allocate provides for. */
JsonParser *json_parser_new(const void *implementation, size_t capacity) {
  if (capacity > SIZE_MAX / 16) return nullptr;
  size_t words = capacity + 3 + SIMDJSON_PADDING, text_size = capacity + SIMDJSON_PADDING;
  size_t strings_size = 5 * capacity / 3 + 2 * SIMDJSON_PADDING;
  void *memory = malloc(sizeof(JsonParser) + words * sizeof(uint64_t) + strings_size + text_size);
  if (memory == nullptr) return nullptr;

  auto *parser = new (memory) JsonParser();
  auto *tape = reinterpret_cast<uint64_t *>(parser + 1);
  auto *strings = reinterpret_cast<uint8_t *>(tape + words);
  new (&parser->document.tape) std::unique_ptr<uint64_t[]>(tape);
  new (&parser->document.string_buf) std::unique_ptr<uint8_t[]>(strings);
  parser->text = strings + strings_size;

  const simdjson::implementation *best = *static_cast<const Implementation *>(implementation);
  if (!best->create_dom_parser_implementation(capacity, JSON_DEPTH_LIMIT + 1, parser->engine))
    return parser;
  json_parser_free(parser);
  return nullptr;
}

void json_parser_free(JsonParser *parser) {
  if (parser != nullptr) parser->engine.~Engine();
  free(parser);
}

ParseResult json_parser_parse(JsonParser *parser, const char *text, size_t size, Tape *tape) {
  memcpy(parser->text, text, size);
  memset(parser->text + size, ' ', SIMDJSON_PADDING);
  simdjson::error_code error = parser->engine->parse(parser->text, size, parser->document);
  if (error) return error == simdjson::MEMALLOC ? PARSE_NO_MEMORY : PARSE_REFUSED;
  tape->next = parser->document.tape.get() + 1; /* the first word stands for the whole document */
  tape->strings = reinterpret_cast<const char *>(parser->document.string_buf.get());
  return PARSE_OK;
}

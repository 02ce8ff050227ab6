/* simdjson, for C. Nothing here touches Lua, and nothing throws.
 *
 * A parse gives simdjson's "tape": the values in the order of the text, as 64-bit words with a
 * TapeType in the top byte. The word of an array or object holds its count of members; that of a
 * string, where it lies in `strings`; and a number is in the word that follows. */
#ifndef LULL_BINDINGS_JSON_PARSER_H
#define LULL_BINDINGS_JSON_PARSER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most arrays and objects that may lie one inside the other. */
#define JSON_DEPTH_LIMIT 1000
#define JSON_TOO_DEEP "nesting more than 1000 levels deep"

/* The longest text. simdjson counts in 32 bits. */
#define JSON_SIZE_LIMIT ((size_t)INT32_MAX)

typedef enum TapeType {
  TAPE_ARRAY = '[',
  TAPE_ARRAY_END = ']',
  TAPE_OBJECT = '{',
  TAPE_OBJECT_END = '}',
  TAPE_STRING = '"',
  TAPE_INTEGER = 'l',
  TAPE_UNSIGNED = 'u', /* from 2^63 up */
  TAPE_FLOAT = 'd',
  TAPE_TRUE = 't',
  TAPE_FALSE = 'f',
  TAPE_NULL = 'n'
} TapeType;

typedef struct Tape {
  const uint64_t *next;
  const char *strings; /* each is a 32-bit length, then its bytes */
} Tape;

static inline TapeType tape_type(uint64_t word) { return (TapeType)(word >> 56); }
static inline size_t tape_offset(uint64_t word) { return word << 8 >> 8; }

/* Only an estimate from 2^24 - 1 up. */
static inline int tape_count(uint64_t word) { return (int)(word >> 32 & 0xFFFFFF); }

typedef struct JsonParser JsonParser;
typedef enum ParseResult { PARSE_OK, PARSE_REFUSED, PARSE_NO_MEMORY } ParseResult;

/* A parser for texts of up to `capacity` bytes, or NULL if memory ran out. `implementation` is what
 * simdjson::get_active_implementation gives. */
JsonParser *json_parser_new(const void *implementation, size_t capacity);

/* Harmless on NULL. */
void json_parser_free(JsonParser *parser);

/* The tape is valid until the parser is used again. An empty array or object may lie on it one
 * level past JSON_DEPTH_LIMIT. */
ParseResult json_parser_parse(JsonParser *parser, const char *text, size_t size, Tape *tape);

#ifdef __cplusplus
}
#endif

#endif

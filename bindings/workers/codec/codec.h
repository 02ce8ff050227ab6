/* The one codec: Lua values as bytes, for another Lua state on the same machine. */
#ifndef LULL_BINDINGS_WORKERS_CODEC_CODEC_H
#define LULL_BINDINGS_WORKERS_CODEC_CODEC_H

#include <lua.h>

#include "runtime/base/bytes.h"

#define CODEC_DEPTH_LIMIT 1000

enum { CODEC_OK = 0, CODEC_FAILED = -1 };

/* Flags for codec_encode. */
enum {
  CODEC_SAME_PROCESS = 1, /* so a light userdata means the same on the other side */
  CODEC_COPY_CLASSES = 2  /* no class crosses by name */
};

/* Pops `count` values and appends them to `message`. Needs three free stack slots; never raises.
 * Unless it returns CODEC_OK, the message is spoiled and a value is pushed. With CODEC_FAILED that
 * is an error to raise. Any other result is the position, from 1, of a value that holds what cannot
 * be copied, and the text says what and where: "cannot copy a userdata at field 'log.file'". */
int codec_encode(lua_State *L, int count, int flags, Bytes *message);

typedef struct CodecInput {
  const char *next, *end;
  const char *mode;   /* for lua_load: "b" reads what codec_encode wrote */
  bool is_class_copy; /* for the decoder itself */
} CodecInput;

static inline CodecInput codec_input(const Bytes *message) {
  return (CodecInput){message->data, message->data + message->size, "b", false};
}

/* Pushes the values of one codec_encode, moves `input` past them, and returns their count. May load
 * modules. Raises on any input that is damaged, except within bytecode, which Lua takes on trust.
 */
int codec_decode(lua_State *L, CodecInput *input);

#endif

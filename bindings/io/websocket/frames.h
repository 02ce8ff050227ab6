/* The frames of RFC 6455, read and written by wslay. Nothing here touches Lua but frames_init. */
#ifndef LULL_BINDINGS_IO_WEBSOCKET_FRAMES_H
#define LULL_BINDINGS_IO_WEBSOCKET_FRAMES_H

#include <lua.h>
#include <wslay/wslay.h>

#include "runtime/base/bytes.h"
#include "runtime/scheduler/loop.h"

#define CONTROL_PAYLOAD_LIMIT 125

typedef struct Frames {
  const struct Wslay *wslay;
  Loop *loop;
  /* wslay's state takes over 4 KiB, so it is held only while frames are being worked on. */
  struct Codec *codec;
  struct Spare *spare;
  const Bytes *input;
  size_t fed;      /* this much of `input` is in wslay's buffer already */
  uint64_t offset; /* in the payload of the frame that is being read */
  Bytes *output;
  const void *left_out; /* a payload that is not to be copied to `output` */
  bool is_spoilt;       /* a call has failed, so the codec may be in any state */
  bool is_client;       /* and so masks what it writes */
  unsigned char random_left, random[64];
} Frames;

/* Random bytes: the system's, or in a simulation the seed's. Gives 0 or a libuv error. */
int frames_fill_random(Loop *loop, unsigned char *into, size_t size);

/* Part of a frame. Its `data` is valid until the next call on the Frames. */
typedef struct FramePiece {
  struct wslay_frame_iocb frame;
  bool is_first, is_last;
  size_t consumed; /* the caller must take this much off the input before it reads on */
} FramePiece;

typedef enum FrameResult {
  FRAME_PIECE,
  FRAME_HEADER, /* the input ends after a header, which is given ahead of its first piece */
  FRAME_INCOMPLETE,
  FRAME_MALFORMED,
  FRAME_NO_MEMORY
} FrameResult;

/* Raises if wslay cannot be loaded. The Frames must not move in memory. */
void frames_init(lua_State *L, Frames *frames, bool is_client);

FrameResult frames_read(Frames *frames, const Bytes *input, FramePiece *piece);

static inline bool frames_is_in_payload(const Frames *frames) { return frames->offset > 0; }

/* Appends a whole frame to `output`. False if memory or random bytes ran out, and `output` is then
 * as it was. With `omits_payload`, which only a server may ask for, it appends the header alone. */
bool frames_write(Frames *frames, int opcode, const char *payload, size_t size, bool omits_payload,
                  Bytes *output);

/* Gives up wslay's state, unless a frame is half read. */
void frames_rest(Frames *frames);

void frames_free(Frames *frames);

#endif

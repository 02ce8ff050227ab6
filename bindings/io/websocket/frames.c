#ifdef LULL_HAVE_WSLAY
#include "bindings/io/websocket/frames.h"

#include <stdlib.h>
#include <uv.h>

#include "bindings/core/library.h"
#include "bindings/core/object.h"

#define WSLAY_FUNCTIONS(X)                                                                         \
  X(wslay_frame_context_init) X(wslay_frame_context_free) X(wslay_frame_recv) X(wslay_frame_send)

typedef struct Wslay {
  WSLAY_FUNCTIONS(LIBRARY_POINTER)
} Wslay;

typedef struct Codec {
  const Wslay *wslay;
  wslay_frame_context_ptr context;
  Frames *user;
} Codec;

/* Making a codec costs as much as all other work on a small message. So the WebSockets of a Lua
 * state pass one around, between frames. Clients have their own: a codec that has masked a frame
 * masks every later one. */
typedef struct Spare {
  const ObjectType *type;
  Codec *codec; /* or NULL */
  bool is_collected;
} Spare;

static void free_codec(Codec *codec) {
  if (codec != NULL) codec->wslay->wslay_frame_context_free(codec->context);
  free(codec);
}

static int collect_spare(lua_State *L) {
  Spare *spare = lua_touserdata(L, 1);
  free_codec(spare->codec);
  spare->codec = NULL;
  spare->is_collected = true;
  return 0;
}

static Spare *spare_of(lua_State *L, bool is_client) {
  static const luaL_Reg metamethods[] = {{"__gc", collect_spare}, {NULL, NULL}};
  static const ObjectType type = {.name = "lull.SpareCodec", .metamethods = metamethods};
  static const char keys[2];
  lua_rawgetp(L, LUA_REGISTRYINDEX, &keys[is_client]);
  Spare *spare = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (spare != NULL) return spare;
  spare = object_new(L, &type, sizeof *spare, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &keys[is_client]);
  return spare;
}

void frames_init(lua_State *L, Frames *frames, bool is_client) {
  static const char *const names[] = {WSLAY_FUNCTIONS(LIBRARY_NAME) NULL};
  static const Library library = {"libwslay.so.1", "libwslay1", names};
  *frames = (Frames){.wslay = library_load(L, &library), .is_client = is_client};
  frames->loop = loop_find(L);
  frames->spare = spare_of(L, is_client);
}

/* wslay's callbacks. */

static ssize_t give_input(uint8_t *into, size_t room, int flags, void *argument) {
  (void)flags;
  Frames *frames = ((Codec *)argument)->user;
  if (frames->fed >= frames->input->size) return -1;
  size_t size = frames->input->size - frames->fed;
  if (size > room) size = room;
  memcpy(into, frames->input->data + frames->fed, size);
  frames->fed += size;
  return (ssize_t)size;
}

/* frames_write has made room. */
static ssize_t take_output(const uint8_t *data, size_t size, int flags, void *argument) {
  (void)flags;
  Frames *frames = ((Codec *)argument)->user;
  return data == frames->left_out || bytes_append(frames->output, data, size) ? (ssize_t)size : -1;
}

int frames_fill_random(Loop *loop, unsigned char *into, size_t size) {
  if (!loop_is_simulated(loop)) return uv_random(NULL, NULL, into, size, 0, NULL);
  while (size > 0) into[--size] = (unsigned char)loop_random(loop);
  return 0;
}

/* Random bytes are fetched for several masks at once, which saves system calls. */
static int give_mask(uint8_t *into, size_t size, void *argument) {
  Frames *frames = ((Codec *)argument)->user;
  if (frames->random_left < size) {
    if (frames_fill_random(frames->loop, frames->random, sizeof frames->random) < 0) return -1;
    frames->random_left = sizeof frames->random;
  }
  frames->random_left -= size;
  memcpy(into, frames->random + frames->random_left, size);
  return 0;
}

static Codec *new_codec(const Wslay *wslay) {
  static const struct wslay_frame_callbacks callbacks = {take_output, give_input, give_mask};
  Codec *codec = malloc(sizeof *codec);
  if (codec == NULL) return NULL;
  codec->wslay = wslay;
  if (wslay->wslay_frame_context_init(&codec->context, &callbacks, codec) == 0) return codec;
  free(codec);
  return NULL;
}

static bool take_codec(Frames *frames) {
  if (frames->codec != NULL) return true;
  Spare *spare = frames->spare;
  frames->codec = spare->codec != NULL ? spare->codec : new_codec(frames->wslay);
  spare->codec = NULL;
  if (frames->codec != NULL) frames->codec->user = frames;
  return frames->codec != NULL;
}

void frames_free(Frames *frames) {
  free_codec(frames->codec);
  frames->codec = NULL;
  frames->is_spoilt = false;
  frames->fed = frames->offset = 0;
}

/* Input is consumed only piece by piece, so another codec finds all that the old one had buffered.
 */
void frames_rest(Frames *frames) {
  if (frames->codec == NULL || frames_is_in_payload(frames)) return;
  Spare *spare = frames->spare;
  if (frames->fed == 0 && !frames->is_spoilt && spare->codec == NULL && !spare->is_collected) {
    spare->codec = frames->codec;
    frames->codec = NULL;
  }
  frames_free(frames);
}

/* wslay refuses a length that is not written in the shortest way. */
static size_t header_size(const struct wslay_frame_iocb *frame) {
  size_t length = frame->payload_length < 126 ? 0 : frame->payload_length <= UINT16_MAX ? 2 : 8;
  return 2 + length + (frame->mask ? 4 : 0);
}

/* wslay tells of a header only with the first byte of its payload, but a frame that is too large is
 * to be refused before that comes. So it is given a made-up byte, and then discarded. */
static bool preview_header(Frames *frames, FramePiece *piece) {
  frames->input = &(Bytes){.data = "", .size = 1};
  frames->fed = 0;
  bool is_whole = frames->wslay->wslay_frame_recv(frames->codec->context, &piece->frame) == 1;
  frames->input = NULL;
  frames_free(frames);
  return is_whole;
}

FrameResult frames_read(Frames *frames, const Bytes *input, FramePiece *piece) {
  if (input->size == 0) return FRAME_INCOMPLETE;
  if (!take_codec(frames)) return FRAME_NO_MEMORY;
  frames->input = input;
  ssize_t size = frames->wslay->wslay_frame_recv(frames->codec->context, &piece->frame);
  if (size == WSLAY_ERR_WANT_READ)
    return preview_header(frames, piece) ? FRAME_HEADER : FRAME_INCOMPLETE;
  frames->is_spoilt |= size < 0;
  if (size < 0) return FRAME_MALFORMED;
  piece->is_first = frames->offset == 0;
  piece->consumed = (size_t)size + (piece->is_first ? header_size(&piece->frame) : 0);
  frames->fed -= piece->consumed;
  frames->offset += (size_t)size;
  piece->is_last = frames->offset == piece->frame.payload_length;
  if (piece->is_last) frames->offset = 0;
  return FRAME_PIECE;
}

bool frames_write(Frames *frames, int opcode, const char *payload, size_t size, bool omits_payload,
                  Bytes *output) {
  struct wslay_frame_iocb frame = {.fin = true,
                                   .opcode = (uint8_t)opcode,
                                   .payload_length = size,
                                   .mask = frames->is_client,
                                   .data = (const uint8_t *)payload,
                                   .data_length = size};
  size_t room = header_size(&frame) + (omits_payload ? 0 : size);
  if (!take_codec(frames) || !bytes_reserve(output, room)) return false;
  frames->output = output;
  frames->left_out = omits_payload ? payload : NULL;
  bool is_written =
      frames->wslay->wslay_frame_send(frames->codec->context, &frame) == (ssize_t)size;
  frames->is_spoilt |= !is_written;
  return is_written;
}

#endif

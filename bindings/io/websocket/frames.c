#ifdef LULL_HAVE_WSLAY
#include "bindings/io/websocket/frames.h"

#include <uv.h>

#include "bindings/core/library.h"

#define WSLAY_FUNCTIONS(X)                                                                         \
  X(wslay_frame_context_init) X(wslay_frame_context_free) X(wslay_frame_recv) X(wslay_frame_send)

typedef struct Wslay {
  WSLAY_FUNCTIONS(LIBRARY_POINTER)
} Wslay;

void frames_init(lua_State *L, Frames *frames, bool is_client) {
  static const char *const names[] = {WSLAY_FUNCTIONS(LIBRARY_NAME) NULL};
  static const Library library = {"libwslay.so.1", "libwslay1", names};
  *frames = (Frames){.wslay = library_load(L, &library), .is_client = is_client};
}

/* wslay's callbacks. */

static ssize_t give_input(uint8_t *into, size_t room, int flags, void *argument) {
  (void)flags;
  Frames *frames = argument;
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
  Frames *frames = argument;
  return data == frames->left_out || bytes_append(frames->output, data, size) ? (ssize_t)size : -1;
}

/* Random bytes are fetched for several masks at once, which saves system calls. */
static int give_mask(uint8_t *into, size_t size, void *argument) {
  Frames *frames = argument;
  if (frames->random_left < size) {
    if (uv_random(NULL, NULL, frames->random, sizeof frames->random, 0, NULL) < 0) return -1;
    frames->random_left = sizeof frames->random;
  }
  frames->random_left -= size;
  memcpy(into, frames->random + frames->random_left, size);
  return 0;
}

static bool open_context(Frames *frames) {
  static const struct wslay_frame_callbacks callbacks = {take_output, give_input, give_mask};
  return frames->context != NULL ||
         frames->wslay->wslay_frame_context_init(&frames->context, &callbacks, frames) == 0;
}

void frames_free(Frames *frames) {
  if (frames->context != NULL) frames->wslay->wslay_frame_context_free(frames->context);
  frames->context = NULL;
  frames->fed = frames->offset = 0;
}

/* Input is consumed only piece by piece, so a new context finds all that the old one had buffered.
 */
void frames_rest(Frames *frames) {
  if (!frames_is_in_payload(frames)) frames_free(frames);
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
  bool is_whole = frames->wslay->wslay_frame_recv(frames->context, &piece->frame) == 1;
  frames->input = NULL;
  frames_free(frames);
  return is_whole;
}

FrameResult frames_read(Frames *frames, const Bytes *input, FramePiece *piece) {
  if (input->size == 0) return FRAME_INCOMPLETE;
  if (!open_context(frames)) return FRAME_NO_MEMORY;
  frames->input = input;
  ssize_t size = frames->wslay->wslay_frame_recv(frames->context, &piece->frame);
  if (size == WSLAY_ERR_WANT_READ)
    return preview_header(frames, piece) ? FRAME_HEADER : FRAME_INCOMPLETE;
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
  if (!open_context(frames) || !bytes_reserve(output, room)) return false;
  frames->output = output;
  frames->left_out = omits_payload ? payload : NULL;
  return frames->wslay->wslay_frame_send(frames->context, &frame) == (ssize_t)size;
}

#endif

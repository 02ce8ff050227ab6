/* Fuzzes the reading of WebSocket frames. The first byte chooses the side, and the size of the
 * chunks in which the rest arrives. What is read may not depend on that size. */
#include <lauxlib.h>
#include <stdint.h>
#include <stdlib.h>

#include "bindings/io/websocket/messages.h"
#include "runtime/base/text.h"

#define MESSAGE_LIMIT 300

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void note(Bytes *log, int event, const void *data, size_t size) {
  if (!bytes_append(log, &event, sizeof event) || !bytes_append(log, data, size)) abort();
}

/* Logs what the input holds. Returns false once no more may be read. */
static bool read_input(Messages *messages, Frames *frames, Bytes *input, Bytes *log) {
  for (;;) {
    size_t consumed = 0;
    Reading reading = messages_read(messages, frames, input, &consumed);
    bytes_consume(input, consumed);
    if (messages->ready > 0) {
      WholeMessage message = messages_first(messages);
      if (message.size > MESSAGE_LIMIT) abort();
      if (message.is_text && !text_is_utf8(message.data, message.size)) abort();
      note(log, message.is_text, message.data, message.size);
      messages_drop_first(messages);
    }
    if (reading == READ_PING) note(log, reading, messages->control, messages->control_size);
    if (reading == READ_NEEDS_MORE) return true;
    if (reading == READ_CLOSE || reading == READ_FAULT) break;
  }
  note(log, messages->close_code, messages->close_reason, messages->close_reason_size);
  return false;
}

static Bytes read_in_chunks(const uint8_t *data, size_t size, size_t chunk, bool is_client) {
  static lua_State *L;
  if (L == NULL && (L = luaL_newstate()) == NULL) abort();
  Frames frames;
  frames_init(L, &frames, is_client);
  Messages messages = {.limit = MESSAGE_LIMIT};
  Bytes input = {0}, log = {0};
  for (size_t at = 0; at < size; at += chunk) {
    if (!bytes_append(&input, data + at, size - at < chunk ? size - at : chunk)) abort();
    if (!read_input(&messages, &frames, &input, &log)) break;
    frames_rest(&frames);
  }
  frames_free(&frames);
  messages_discard(&messages);
  bytes_clear(&input);
  return log;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  bool is_client = data[0] % 2 == 1;
  Bytes whole = read_in_chunks(data + 1, size - 1, size, is_client);
  Bytes split = read_in_chunks(data + 1, size - 1, 1 + data[0] / 2, is_client);
  if (whole.size != split.size) abort();
  if (whole.size > 0 && memcmp(whole.data, split.data, whole.size) != 0) abort();
  bytes_clear(&whole);
  bytes_clear(&split);
  return 0;
}

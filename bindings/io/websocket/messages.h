/* Puts a peer's frames together into messages, under the rules of RFC 6455, and keeps those until
 * they are taken. Nothing here touches Lua or a socket. */
#ifndef LULL_BINDINGS_IO_WEBSOCKET_MESSAGES_H
#define LULL_BINDINGS_IO_WEBSOCKET_MESSAGES_H

#include "bindings/io/websocket/frames.h"
#include "bindings/io/websocket/utf8.h"

/* Zeroed but for `limit`, it is ready for use. */
typedef struct Messages {
  uint64_t limit; /* on the size of one */
  Bytes queue;    /* each message after a MessageHead; the last may be unfinished */
  size_t ready;   /* the bytes of `queue` that hold finished ones */
  uint64_t size;  /* of the unfinished message, so far */
  int opcode;     /* its opcode, or 0 if there is none */
  Utf8Check text;
  bool discards;
  /* Of the last control frame or fault. A NUL follows the payload. */
  int close_code;
  const char *close_reason;
  size_t close_reason_size, control_size;
  char control[CONTROL_PAYLOAD_LIMIT + 1];
} Messages;

typedef enum Reading {
  READ_ON,         /* nothing to act on */
  READ_NEEDS_MORE, /* of the input */
  READ_PING,       /* its payload is in `control` */
  READ_PONG,
  READ_CLOSE, /* with `close_code` and `close_reason`; nothing more may be read */
  READ_FAULT  /* the same, but those two are what to tell the peer */
} Reading;

/* Reads one piece of a frame. The caller then takes `*consumed` bytes off `input`. */
Reading messages_read(Messages *messages, Frames *frames, const Bytes *input, size_t *consumed);

typedef struct WholeMessage {
  const char *data;
  size_t size;
  bool is_text;
} WholeMessage;

/* The oldest message. There must be one: `ready` is not 0. */
WholeMessage messages_first(const Messages *messages);

/* Harmless if there is none. */
void messages_drop_first(Messages *messages);

/* Frees every message. Later ones are still checked, but not kept. */
void messages_discard(Messages *messages);

/* Whether a close frame may carry this code. */
bool close_code_is_valid(lua_Integer code);

#endif

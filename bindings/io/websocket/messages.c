#ifdef LULL_HAVE_WSLAY
#include "bindings/io/websocket/messages.h"

/* Twice a message's size, plus one if it is text. */
typedef uint64_t MessageHead;

/* 1012 to 1014 came after the RFC, by way of IANA's registry. */
bool close_code_is_valid(lua_Integer code) {
  return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
         (code >= 3000 && code <= 4999);
}

static Reading fault(Messages *messages, int code, const char *reason) {
  messages->close_code = code;
  messages->close_reason = reason;
  messages->close_reason_size = strlen(reason);
  return READ_FAULT;
}

static Reading violation(Messages *messages, const char *reason) {
  return fault(messages, WSLAY_CODE_PROTOCOL_ERROR, reason);
}

static Reading not_utf8(Messages *messages) {
  return fault(messages, WSLAY_CODE_INVALID_FRAME_PAYLOAD_DATA, "the text is not UTF-8");
}

static Reading no_memory(Messages *messages) {
  return fault(messages, WSLAY_CODE_INTERNAL_SERVER_ERROR, "not enough memory");
}

static Reading check_header(Messages *messages, const Frames *frames,
                            const struct wslay_frame_iocb *frame) {
  if (frame->rsv != 0) return violation(messages, "a frame has a reserved bit set");
  if (frame->mask && frames->is_client) return violation(messages, "a server's frame is masked");
  if (!frame->mask && !frames->is_client)
    return violation(messages, "a client's frame is not masked");
  if ((frame->opcode & 7) > 2) return violation(messages, "a frame has a reserved opcode");
  if (wslay_is_ctrl_frame(frame->opcode)) return READ_ON;
  bool continues = frame->opcode == WSLAY_CONTINUATION_FRAME;
  if (continues && messages->opcode == 0)
    return violation(messages, "a fragment continues no message");
  if (!continues && messages->opcode != 0)
    return violation(messages, "a message begins inside another");
  if (frame->payload_length > messages->limit - messages->size)
    return fault(messages, WSLAY_CODE_MESSAGE_TOO_BIG, "a message is longer than max_message");
  return READ_ON;
}

static Reading read_close(Messages *messages) {
  const unsigned char *bytes = (const unsigned char *)messages->control;
  size_t size = messages->control_size, code_size = size > 0 ? 2 : 0;
  int code = size > 0 ? bytes[0] << 8 | bytes[1] : WSLAY_CODE_NO_STATUS_RCVD;
  if (size == 1 || (size > 0 && !close_code_is_valid(code)))
    return violation(messages, "a close frame has an invalid code");
  if (!utf8_is_valid(bytes + code_size, size - code_size)) return not_utf8(messages);
  messages->close_code = code;
  messages->close_reason = messages->control + code_size;
  messages->close_reason_size = size - code_size;
  return READ_CLOSE;
}

/* wslay has refused a control frame that is fragmented, or longer than CONTROL_PAYLOAD_LIMIT. */
static Reading add_to_control(Messages *messages, const FramePiece *piece) {
  const struct wslay_frame_iocb *frame = &piece->frame;
  if (piece->is_first) messages->control_size = 0;
  memcpy(messages->control + messages->control_size, frame->data, frame->data_length);
  messages->control_size += frame->data_length;
  messages->control[messages->control_size] = '\0';
  if (!piece->is_last) return READ_ON;
  if (frame->opcode == WSLAY_CONNECTION_CLOSE) return read_close(messages);
  return frame->opcode == WSLAY_PING ? READ_PING : READ_PONG;
}

static bool keep(Messages *messages, const void *data, size_t size) {
  return messages->discards || bytes_append(&messages->queue, data, size);
}

static Reading finish_message(Messages *messages) {
  if (messages->text.missing > 0) return not_utf8(messages);
  MessageHead head = 2 * messages->size + (messages->opcode == WSLAY_TEXT_FRAME);
  if (!messages->discards) memcpy(messages->queue.data + messages->ready, &head, sizeof head);
  messages->ready = messages->queue.size;
  messages->size = 0;
  messages->opcode = 0;
  return READ_ON;
}

static Reading add_to_message(Messages *messages, const FramePiece *piece) {
  const struct wslay_frame_iocb *frame = &piece->frame;
  if (messages->opcode == 0) {
    messages->opcode = frame->opcode;
    if (!keep(messages, &(MessageHead){0}, sizeof(MessageHead))) return no_memory(messages);
  }
  if (messages->opcode == WSLAY_TEXT_FRAME &&
      !utf8_check_piece(&messages->text, frame->data, frame->data_length))
    return not_utf8(messages);
  if (!keep(messages, frame->data, frame->data_length)) return no_memory(messages);
  messages->size += frame->data_length;
  return piece->is_last && frame->fin ? finish_message(messages) : READ_ON;
}

Reading messages_read(Messages *messages, Frames *frames, const Bytes *input, size_t *consumed) {
  FramePiece piece;
  *consumed = 0;
  switch (frames_read(frames, input, &piece)) {
  case FRAME_INCOMPLETE: return READ_NEEDS_MORE;
  case FRAME_NO_MEMORY: return no_memory(messages);
  case FRAME_MALFORMED:
    return violation(messages, "a frame has an invalid length, or a control frame is fragmented");
  case FRAME_HEADER:
    return check_header(messages, frames, &piece.frame) == READ_ON ? READ_NEEDS_MORE : READ_FAULT;
  case FRAME_PIECE: break;
  }
  *consumed = piece.consumed;
  if (piece.is_first && check_header(messages, frames, &piece.frame) != READ_ON) return READ_FAULT;
  return (wslay_is_ctrl_frame(piece.frame.opcode) ? add_to_control : add_to_message)(messages,
                                                                                     &piece);
}

WholeMessage messages_first(const Messages *messages) {
  MessageHead head = 0;
  memcpy(&head, messages->queue.data, sizeof head);
  return (WholeMessage){messages->queue.data + sizeof head, (size_t)(head / 2), head % 2 == 1};
}

void messages_drop_first(Messages *messages) {
  if (messages->ready == 0) return;
  size_t size = sizeof(MessageHead) + messages_first(messages).size;
  bytes_consume(&messages->queue, size);
  messages->ready -= size;
}

void messages_discard(Messages *messages) {
  bytes_clear(&messages->queue);
  messages->ready = 0;
  messages->discards = true;
}

#endif

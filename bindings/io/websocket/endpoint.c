#ifdef LULL_HAVE_WSLAY
#include "bindings/io/websocket/endpoint.h"

/* Reading pauses while messages of this many bytes wait for a receiver. */
#define QUEUE_LIMIT ((size_t)1024 * 1024)

/* When more pongs than this wait for a peer that does not read, the older ones are dropped. RFC
 * 6455 asks only for the latest. */
#define PONG_BYTES_LIMIT 4096

/* A server's payload up to this size is copied next to its header, which is the faster way. */
#define SMALL_PAYLOAD 1024

static void advance(Endpoint *endpoint);

/* Timers and observers. */

static Nanoseconds time_limit(const Endpoint *endpoint) {
  switch (endpoint->phase) {
  case PHASE_OPEN: return endpoint->ping_interval;
  case PHASE_ANSWERING:
  case PHASE_LINGERING: return SECOND;
  case PHASE_CLOSING:
  case PHASE_FLUSHING: return 5 * SECOND;
  default: return NEVER;
  }
}

static void stop_deadline(Endpoint *endpoint) {
  timers_stop(loop_timers(endpoint->stream->loop), &endpoint->deadline);
}

/* An observer runs inside the stream's own calls, so it leaves the work to a timer that is due at
 * once. Without memory for that, the waiting tasks find it out when they try again. */
static bool on_stream_event(Clause *clause) {
  Endpoint *endpoint = clause->subject;
  Timers *timers = loop_timers(endpoint->stream->loop);
  if (timer_is_running(&endpoint->wake_up) || timers_start(timers, &endpoint->wake_up, 0))
    return false;
  wait_wake_all(&endpoint->flushers, MESSAGE_NOT_SENT);
  return wait_wake_all(&endpoint->receivers, 0);
}

static void observe(Endpoint *endpoint, List *queue, Clause *clause) {
  static const WaitKind kind = {.name = "a WebSocket's stream", .observe = on_stream_event};
  if (list_is_empty(&clause->link)) wait_observe(queue, clause, &kind, endpoint);
}

/* Phases. */

static void enter(Endpoint *endpoint, Phase phase) {
  endpoint->phase = phase;
  stop_deadline(endpoint);
  wait_wake_all(&endpoint->receivers, 0);
  if (!endpoint_can_send(endpoint)) wait_wake_all(&endpoint->senders, 0);
}

/* Messages that were not taken remain. `cause` is the close reason, unless there is one. */
static void end(Endpoint *endpoint, int error, const char *cause) {
  Messages *messages = &endpoint->messages;
  if (messages->close_code == 0) {
    endpoint->error = error;
    messages->close_code = WSLAY_CODE_ABNORMAL_CLOSURE;
    messages->close_reason = cause;
    messages->close_reason_size = strlen(cause);
  }
  enter(endpoint, PHASE_ENDED);
  list_remove(&endpoint->readable.link);
  list_remove(&endpoint->flushed.link);
  timers_stop(loop_timers(endpoint->stream->loop), &endpoint->wake_up);
  stream_close(endpoint->stream, false);
  frames_free(&endpoint->frames);
  bytes_clear(&endpoint->outgoing);
  if (messages->ready == 0) messages_discard(messages);
  wait_wake_all(&endpoint->flushers, MESSAGE_NOT_SENT);
  wait_wake_all(&endpoint->closers, 0);
  if (endpoint->gone != NULL) event_set(endpoint->gone);
}

static void lose(Endpoint *endpoint, int error) {
  end(endpoint, error,
      error == UV_EOF ? "the connection ended without a close frame" : uv_strerror(error));
}

/* Output. */

static bool queue_control(Endpoint *endpoint, int opcode, const char *payload, size_t size) {
  if (frames_write(&endpoint->frames, opcode, payload, size, false, &endpoint->outgoing))
    return true;
  lose(endpoint, UV_ENOMEM);
  return false;
}

static void queue_close(Endpoint *endpoint, Phase next, int code, const char *reason, size_t size) {
  char payload[CONTROL_PAYLOAD_LIMIT] = {(char)(code >> 8), (char)code};
  memcpy(payload + 2, reason, size);
  size = code == WSLAY_CODE_NO_STATUS_RCVD ? 0 : 2 + size;
  if (queue_control(endpoint, WSLAY_CONNECTION_CLOSE, payload, size)) enter(endpoint, next);
}

/* Echoes the peer's close frame, or tells it of its fault. */
static void answer(Endpoint *endpoint) {
  const Messages *messages = &endpoint->messages;
  queue_close(endpoint, PHASE_FLUSHING, messages->close_code, messages->close_reason,
              messages->close_reason_size);
}

/* Sends `outgoing`, and then `rest`. Returns as stream_send. */
static int send_outgoing(Endpoint *endpoint, const char *rest, size_t size) {
  uv_buf_t pieces[] = {{.base = endpoint->outgoing.data, .len = endpoint->outgoing.size},
                       {.base = (char *)rest, .len = size}};
  int status = stream_send(endpoint->stream, pieces, size > 0 ? 2 : 1);
  bytes_clear(&endpoint->outgoing);
  return status;
}

static void queue_pong(Endpoint *endpoint) {
  Bytes *outgoing = &endpoint->outgoing;
  if (outgoing->size > PONG_BYTES_LIMIT && stream_flush(endpoint->stream) == 0) {
    wait_wake_all(&endpoint->flushers, MESSAGE_SENT);
    (void)send_outgoing(endpoint, NULL, 0);
  }
  if (outgoing->size > PONG_BYTES_LIMIT) bytes_clear(outgoing);
  const Messages *messages = &endpoint->messages;
  queue_control(endpoint, WSLAY_PONG, messages->control, messages->control_size);
}

/* The peer has a whole interval to answer, from the moment that the ping can leave. */
static void queue_ping(Endpoint *endpoint) {
  endpoint->ping = PING_SENT;
  endpoint->has_read = endpoint->was_full = false;
  stop_deadline(endpoint);
  queue_control(endpoint, WSLAY_PING, "", 0);
}

/* Control frames go ahead of the messages that wait. Returns as stream_flush. An error of the
 * output is left for the input to meet, which may still hold messages and a close frame. */
static int write_output(Endpoint *endpoint) {
  Stream *stream = endpoint->stream;
  int status = stream_flush(stream);
  if (status != UV_EAGAIN)
    wait_wake_all(&endpoint->flushers, status == 0 ? MESSAGE_SENT : MESSAGE_NOT_SENT);
  if (status == 0 && endpoint->phase == PHASE_OPEN && endpoint->ping == PING_DUE)
    queue_ping(endpoint);
  if (status == 0 && endpoint->outgoing.size > 0) status = send_outgoing(endpoint, NULL, 0);
  if (status == UV_EAGAIN) observe(endpoint, &stream->flushers, &endpoint->flushed);
  endpoint_pass_turn(endpoint);
  return status;
}

/* Input. */

static bool is_full(const Endpoint *endpoint) { return endpoint->messages.ready >= QUEUE_LIMIT; }

static void end_input(Endpoint *endpoint) {
  if (endpoint->phase == PHASE_CLOSING)
    enter(endpoint, PHASE_FLUSHING);
  else if (endpoint->messages.ready > 0)
    enter(endpoint, PHASE_ANSWERING);
  else
    answer(endpoint);
}

/* Returns whether there is more input. */
static bool fill(Endpoint *endpoint) {
  Stream *stream = endpoint->stream;
  list_remove(&endpoint->readable.link); /* or the stream would tell us of our own read */
  int status = stream_fill(stream);
  endpoint->has_read |= status == 0;
  if (status == UV_EAGAIN)
    observe(endpoint, &stream->readers, &endpoint->readable);
  else if (status < 0)
    lose(endpoint, status);
  return status == 0;
}

/* Returns false when the input has run dry. */
static bool read_piece(Endpoint *endpoint) {
  Stream *stream = endpoint->stream;
  size_t consumed = 0;
  Reading reading =
      messages_read(&endpoint->messages, &endpoint->frames, &stream->input, &consumed);
  stream_consume(stream, consumed);
  if (reading == READ_NEEDS_MORE) return fill(endpoint);
  if (reading == READ_PING && endpoint->phase == PHASE_OPEN) queue_pong(endpoint);
  if (reading == READ_PONG && endpoint->ping == PING_SENT) endpoint->ping = PING_ANSWERED;
  endpoint->has_peer_closed = reading == READ_CLOSE;
  if (reading == READ_CLOSE || reading == READ_FAULT) end_input(endpoint);
  return true;
}

static bool is_reading(const Endpoint *endpoint) {
  return (endpoint->phase == PHASE_OPEN && !is_full(endpoint)) || endpoint->phase == PHASE_CLOSING;
}

/* After a handshake, the server is the one to end the stream. After a fault, the peer may still be
 * sending: to close on that would reset the stream, and could destroy our close frame unread. */
static void linger(Endpoint *endpoint, int status) {
  if (status < 0 || (endpoint->has_peer_closed && !endpoint->frames.is_client)) {
    lose(endpoint, UV_EOF);
    return;
  }
  enter(endpoint, PHASE_LINGERING);
  if (!endpoint->has_peer_closed) (void)stream_shutdown(endpoint->stream);
}

static void drain(Endpoint *endpoint) {
  do stream_consume(endpoint->stream, endpoint->stream->input.size);
  while (fill(endpoint));
}

/* Driving. */

static void rest(Endpoint *endpoint) {
  Loop *loop = endpoint->stream->loop;
  frames_rest(&endpoint->frames);
  if (timer_is_running(&endpoint->deadline) || time_limit(endpoint) == NEVER) return;
  Nanoseconds deadline = loop_deadline(loop, time_limit(endpoint));
  if (!timers_start(loop_timers(loop), &endpoint->deadline, deadline)) lose(endpoint, UV_ENOMEM);
}

/* Does all that can be done without waiting. The stream bounds how much is read in one turn. */
static void advance(Endpoint *endpoint) {
  while (is_reading(endpoint) && read_piece(endpoint)) {
  }
  if (endpoint->phase == PHASE_ENDED) return;
  if (endpoint->messages.ready > 0) wait_wake_all(&endpoint->receivers, 0);
  int status = write_output(endpoint);
  endpoint->was_full |= is_full(endpoint);
  if (endpoint->phase == PHASE_FLUSHING && status != UV_EAGAIN) linger(endpoint, status);
  if (endpoint->phase == PHASE_LINGERING) drain(endpoint);
  rest(endpoint);
}

static void on_wake_up(Timer *timer) { advance(CONTAINER_OF(timer, Endpoint, wake_up)); }

/* A peer cannot answer a ping that waits behind a long message, nor in the middle of a frame of its
 * own; so it is excused while those move. Nor can its answer be seen while reading is paused. */
static bool has_missed_ping(const Endpoint *endpoint) {
  if (endpoint->ping == PING_DUE) return endpoint->stream->output.size >= endpoint->unsent_at_ping;
  bool is_sending_frame = frames_is_in_payload(&endpoint->frames) && endpoint->has_read;
  return endpoint->ping == PING_SENT && !endpoint->was_full && !is_sending_frame;
}

static void on_deadline(Timer *timer) {
  Endpoint *endpoint = CONTAINER_OF(timer, Endpoint, deadline);
  if (endpoint->phase == PHASE_ANSWERING) {
    answer(endpoint);
  } else if (endpoint->phase != PHASE_OPEN) {
    end(endpoint, UV_ETIMEDOUT, "the peer did not answer the close frame");
  } else if (has_missed_ping(endpoint)) {
    end(endpoint, UV_ETIMEDOUT, "the peer did not answer a ping");
  } else {
    endpoint->ping = PING_DUE;
    endpoint->unsent_at_ping = endpoint->stream->output.size;
  }
  advance(endpoint);
}

/* For tasks. */

void endpoint_start(Endpoint *endpoint, Stream *stream, uint64_t max_message,
                    Nanoseconds ping_interval) {
  endpoint->stream = stream;
  endpoint->messages.limit = max_message;
  endpoint->ping_interval = ping_interval;
  endpoint->wake_up.expire = on_wake_up;
  endpoint->deadline.expire = on_deadline;
  list_init(&endpoint->receivers);
  list_init(&endpoint->senders);
  list_init(&endpoint->flushers);
  list_init(&endpoint->closers);
  list_init(&endpoint->readable.link);
  list_init(&endpoint->flushed.link);
  advance(endpoint);
}

void endpoint_resume(Endpoint *endpoint) {
  bool is_unheard = is_reading(endpoint) && list_is_empty(&endpoint->readable.link);
  bool is_untimed = !timer_is_running(&endpoint->deadline) && time_limit(endpoint) != NEVER;
  if (is_unheard || is_untimed) advance(endpoint);
}

void endpoint_on_receive(Endpoint *endpoint, bool found_none) {
  if (found_none && endpoint->phase == PHASE_ANSWERING) answer(endpoint);
  endpoint_resume(endpoint);
}

bool endpoint_is_busy(const Endpoint *endpoint) {
  return endpoint->next_sender != NULL || !list_is_empty(&endpoint->flushers) ||
         stream_flush(endpoint->stream) == UV_EAGAIN;
}

void endpoint_pass_turn(Endpoint *endpoint) {
  Clause *first = wait_first(&endpoint->senders);
  if (first == NULL || endpoint_is_busy(endpoint)) return;
  endpoint->next_sender = first->task;
  wait_wake(first, 0);
}

int endpoint_send(Endpoint *endpoint, int opcode, const char *data, size_t size) {
  bool is_apart = !endpoint->frames.is_client && size > SMALL_PAYLOAD;
  int status = UV_ENOMEM;
  if (frames_write(&endpoint->frames, opcode, data, size, is_apart, &endpoint->outgoing))
    status = send_outgoing(endpoint, data, is_apart ? size : 0);
  if (status == UV_EAGAIN) observe(endpoint, &endpoint->stream->flushers, &endpoint->flushed);
  frames_rest(&endpoint->frames);
  endpoint_pass_turn(endpoint);
  return status;
}

static void say_goodbye(Endpoint *endpoint, int code, const char *reason, size_t size) {
  messages_discard(&endpoint->messages);
  if (endpoint->phase == PHASE_OPEN) queue_close(endpoint, PHASE_CLOSING, code, reason, size);
  if (endpoint->phase == PHASE_ANSWERING) answer(endpoint);
}

void endpoint_close(Endpoint *endpoint, int code, const char *reason, size_t size) {
  say_goodbye(endpoint, code, reason, size);
  advance(endpoint);
}

void endpoint_abandon(Endpoint *endpoint, int code, const char *reason, size_t size) {
  say_goodbye(endpoint, code, reason, size);
  if (endpoint->phase == PHASE_ENDED) return;
  (void)write_output(endpoint);
  end(endpoint, UV_ECANCELED, "closed without waiting for the peer");
}

#endif

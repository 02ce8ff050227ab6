#include <stdlib.h>

#ifdef LULL_HAVE_CURL
#include <inttypes.h>

#include "bindings/io/http/client/leftover.h"
#include "bindings/io/http/client/transfer.h"

/* Of all the heads of one response, with its trailers. */
#define MAX_HEADER ((size_t)256 * 1024)

/* With this much of the body unread, the server is held back. */
#define MOST_UNREAD ((size_t)256 * 1024)

/* How many steps of decoding are made before the loop has a turn. */
#define STEPS_PER_TURN 16

/* What a compressed body may have, as it comes, beyond twice its limit. */
#define MOST_PADDING ((uint64_t)1024 * 1024)

/* The head */

static void keep(Transfer *transfer, Bytes *bytes, Span text) {
  if (!bytes_append(bytes, text.data, text.size)) transfer_fail_with(transfer, UV_ENOMEM);
}

/* libcurl drops what comes in one read with a chunked or empty body, says so only in its log, and
 * keeps the connection. */
// NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's
static int on_log(CURL *easy, curl_infotype type, char *text, size_t size, void *context) {
  (void)easy;
  Span rest = {text, type == CURLINFO_TEXT ? size : 0}, word = span_take(&rest, ' ');
  if (span_is(word, "excess") || span_is(word, "leftovers"))
    ((HttpExchange *)context)->has_excess = true;
  return 0;
}

static uint64_t declared_length(Transfer *transfer) {
  if (transfer->omits_body || transfer->status == 204 || transfer->status == 304) return 0;
  uint64_t length = UNKNOWN_LENGTH;
  Span lines = {transfer->fields.data, transfer->fields.size};
  for (Field field; fields_next(&lines, &field);) {
    if (span_is(field.name, "transfer-encoding")) transfer->download.is_chunked = true;
    if (span_is(field.name, "content-length") && field.value.size > 0)
      length = strtoull(field.value.data, NULL, 10);
  }
  return transfer->download.is_chunked ? UNKNOWN_LENGTH : length;
}

static void end_head(Transfer *transfer) {
  HttpExchange *exchange = &transfer->exchange;
  const Curl *curl = exchange->curl;
  if (exchange->state == EXCHANGE_RUNNING)
    (void)curl->curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &transfer->status);
  if (transfer->status < 200 && transfer->status != 101) {
    bytes_clear(&transfer->fields);
    return;
  }
  keep(transfer, &transfer->fields, SPAN("\n"));
  if (transfer_has_failed(transfer)) return;
  transfer->has_head = true;
  uint64_t length = transfer->download.length = declared_length(transfer);
  if (length == 0 || length == UNKNOWN_LENGTH) {
    (void)curl->curl_easy_setopt(exchange->easy, CURLOPT_DEBUGFUNCTION, on_log);
    (void)curl->curl_easy_setopt(exchange->easy, CURLOPT_DEBUGDATA, exchange);
    (void)curl->curl_easy_setopt(exchange->easy, CURLOPT_VERBOSE, 1L);
  }
  exchange_touch(exchange);
}

/* Keeps each field after a line feed, and a folded line after a space. The status line, whose
 * phrase may have a colon, leaves only an empty line. */
static void read_header_line(Transfer *transfer, Span line) {
  if (transfer->fields.size == 0) {
    keep(transfer, &transfer->fields, SPAN("\n"));
  } else if (line.data[0] == '\r' || line.data[0] == '\n') {
    end_head(transfer);
  } else {
    bool is_folded = line.data[0] == ' ' || line.data[0] == '\t';
    keep(transfer, &transfer->fields, is_folded ? SPAN(" ") : SPAN("\n"));
    keep(transfer, &transfer->fields, span_trim(line));
  }
}

static size_t on_header(char *data, size_t one, size_t size, void *context) {
  (void)one;
  Transfer *transfer = context;
  transfer->header_size += size;
  jar_note_header(transfer->jar, (Span){data, size});
  if (transfer->header_size > MAX_HEADER)
    transfer_fail(transfer, "EMSGSIZE", "the headers are larger than %zu bytes", MAX_HEADER);
  else if (size > 0 && !transfer->has_head)
    read_header_line(transfer, (Span){data, size});
  return transfer_has_failed(transfer) ? CURL_WRITEFUNC_ERROR : size;
}

/* The body */

bool transfer_check_size(Transfer *transfer, uint64_t size) {
  uint64_t limit = transfer->download.limit;
  if (size > limit)
    transfer_fail(transfer, "EMSGSIZE", "the body is larger than max_body (%" PRIu64 " bytes)",
                  limit);
  return size <= limit;
}

static bool is_full(const Download *download) {
  return !download->keeps_all && download->input.size >= MOST_UNREAD;
}

static void keep_body(Transfer *transfer, Span text) {
  Download *download = &transfer->download;
  uint64_t least = download->received += text.size; /* that the body is taken to have */
  if (!download->keeps_all) least = least > MOST_PADDING ? (least - MOST_PADDING) / 2 : 0;
  if (transfer_check_size(transfer, least)) keep(transfer, &download->input, text);
  if (!download->keeps_all || transfer_is_answered(transfer)) exchange_touch(&transfer->exchange);
}

/* It never pauses: libcurl 7.88 then loses the end of some chunked bodies. So the input can grow by
 * the hundred buffers of 16 KiB that libcurl reads at most before `regulate` has its turn. */
static size_t on_body(char *data, size_t one, size_t size, void *context) {
  (void)one;
  Transfer *transfer = context;
  keep_body(transfer, (Span){data, size});
  return transfer_has_failed(transfer) ? CURL_WRITEFUNC_ERROR : size;
}

static ssize_t take(Download *download, bool is_last, char *into, size_t size) {
  Bytes *input = &download->input;
  if (download->decoder.count > 0)
    return decoder_read(&download->decoder, input, is_last, into, size);
  if (input->size == 0) return is_last ? UV_EOF : UV_EAGAIN;
  if (size > input->size) size = input->size;
  memcpy(into, input->data, size);
  bytes_consume(input, size);
  return (ssize_t)size;
}

/* What came before a failure is given first. */
ssize_t transfer_read(Transfer *transfer, char *into, size_t size) {
  Download *download = &transfer->download;
  ssize_t count = 0;
  while (count == 0 && ++download->steps <= STEPS_PER_TURN)
    count = take(download, transfer_is_answered(transfer), into, size);
  if (count <= 0) download->steps = 0;
  if (transfer->paused & CURLPAUSE_RECV) exchange_touch(&transfer->exchange);
  if (count > 0 && !transfer_check_size(transfer, download->decoded += (size_t)count))
    return UV_EPROTO;
  if (count >= 0 || count == UV_EOF) return count;
  if (count == DECODER_CUT_OFF)
    transfer_fail(transfer, "EOF", "the compressed body is cut off");
  else if (count == UV_EPROTO)
    transfer_fail(transfer, "EPROTO", "the body is not compressed as its content-encoding says");
  else if (count != UV_EAGAIN)
    transfer_fail_with(transfer, (int)count);
  return transfer_has_failed(transfer) ? UV_EPROTO : UV_EAGAIN;
}

/* Sending */

/* When a reused connection ends without a response, libcurl sends the request again on a new one.
 * The server may have acted on the first. */
// NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's
static int on_connected(void *context, char *peer, char *self, int peer_port, int own_port) {
  (void)peer, (void)self, (void)peer_port, (void)own_port;
  Transfer *transfer = context;
  HttpExchange *exchange = &transfer->exchange;
  if (exchange->unread.size > 0) return CURL_PREREQFUNC_ABORT;
  if (!exchange_accept_connection(exchange)) return CURL_PREREQFUNC_ABORT;
  if (transfer->is_sent && !transfer->is_repeatable) {
    transfer_fail_unanswered(transfer);
    return CURL_PREREQFUNC_ABORT;
  }
  transfer->is_sent = true;
  if (transfer->upload.is_used) exchange_touch(exchange);
  return CURL_PREREQFUNC_OK;
}

static void take_leftover(Transfer *transfer, Span text) {
  Leftover leftover = {0};
  if (leftover_parse(&leftover, text)) {
    transfer->status = leftover.status;
    while (leftover.head.size > 0 && !transfer->has_head) {
      Span line = span_take(&leftover.head, '\n');
      read_header_line(transfer, (Span){line.data, line.size + 1});
    }
    transfer->download.length = leftover.body.size;
    keep_body(transfer, (Span){leftover.body.data, leftover.body.size});
  }
  bytes_clear(&leftover.body);
}

/* A server that refuses an upload answers and hangs up, which resets the connection. libcurl gives
 * up at a write that then fails, so the answer, or the rest of it, is taken from what was left in
 * the socket. With TLS, secure.c sees to that. An answer without a length ends at the reset. */
static void rescue_answer(Transfer *transfer) {
  const HttpExchange *exchange = &transfer->exchange;
  Download *download = &transfer->download;
  Span unread = {exchange->unread.data, exchange->unread.size};
  bool is_reset = exchange->result == CURLE_SEND_ERROR || exchange->result == CURLE_RECV_ERROR;
  if (transfer->fields.size == 0 && unread.size > 0) take_leftover(transfer, unread);
  if (!transfer->has_head || transfer_is_answered(transfer) || download->is_chunked) return;
  uint64_t missing = download->length - download->received;
  keep_body(transfer, (Span){unread.data, missing < unread.size ? missing : unread.size});
  if (download->length == UNKNOWN_LENGTH && is_reset && transfer->status >= 400 &&
      !exchange_is_http2(exchange))
    download->length = download->received;
}

/* The course of a transfer */

static void conclude(Transfer *transfer) {
  CURLcode result = transfer->exchange.result;
  if (result != CURLE_OK && transfer->has_large_body && !transfer_has_failed(transfer))
    rescue_answer(transfer);
  transfer->needs_lookup |= transfer->exchange.lacks_bridge;
  if (transfer->needs_lookup && transfer->is_sent && !transfer->is_repeatable) {
    transfer->needs_lookup = false;
    transfer_fail_unanswered(transfer);
  }
  bool is_whole = transfer->has_head && (result == CURLE_OK || transfer_is_answered(transfer));
  if (!is_whole) transfer_explain_result(transfer);
  transfer->is_over = true;
}

/* Holds the server back while the body is unread, and lets an upload go on once it has more. */
static void regulate(Transfer *transfer) {
  HttpExchange *exchange = &transfer->exchange;
  const Download *download = &transfer->download;
  const Upload *upload = &transfer->upload;
  int paused = is_full(download) ? CURLPAUSE_RECV : 0;
  if (!upload->is_finished && upload_available(upload) == 0)
    paused |= transfer->paused & CURLPAUSE_SEND;
  if (paused == transfer->paused) return;
  transfer->paused = paused;
  CURLcode result = exchange->curl->curl_easy_pause(exchange->easy, paused);
  if (result != CURLE_OK) exchange_end(exchange, result);
}

/* Waking may close a stream, and with it the last hold on the transfer. */
static void attend(HttpExchange *exchange) {
  Transfer *transfer = CONTAINER_OF(exchange, Transfer, exchange);
  if (transfer_has_failed(transfer)) exchange_end(exchange, CURLE_ABORTED_BY_CALLBACK);
  if (exchange->state == EXCHANGE_ENDED && !transfer->is_over) conclude(transfer);
  transfer->holders++;
  wait_wake_all(&transfer->waiters, 0);
  if (transfer->upload.transport.stream != NULL)
    stream_notify(transfer->upload.transport.stream, UV_WRITABLE);
  if (transfer->download.transport.stream != NULL)
    stream_notify(transfer->download.transport.stream, UV_READABLE);
  if (exchange->state == EXCHANGE_RUNNING) regulate(transfer);
  transfer_release(transfer);
}

void transfer_stop(Transfer *transfer) {
  if (transfer->is_over) return;
  if (!transfer_is_answered(transfer)) transfer_fail_with(transfer, UV_ECONNABORTED);
  transfer->is_over = true;
  exchange_end(&transfer->exchange, CURLE_ABORTED_BY_CALLBACK);
}

Transfer *transfer_new(Engine *engine) {
  Transfer *transfer = calloc(1, sizeof *transfer);
  if (transfer == NULL) return NULL;
  transfer->holders = 1;
  transfer->exchange.attend = attend;
  transfer->download.limit = UINT64_MAX;
  list_init(&transfer->waiters);
  if (exchange_open(&transfer->exchange, engine)) {
    CURL *easy = transfer->exchange.easy;
    __typeof__(curl_easy_setopt) *set = transfer->exchange.curl->curl_easy_setopt;
    if (set(easy, CURLOPT_ERRORBUFFER, transfer->curl_message) == CURLE_OK &&
        set(easy, CURLOPT_PREREQFUNCTION, on_connected) == CURLE_OK &&
        set(easy, CURLOPT_PREREQDATA, transfer) == CURLE_OK &&
        set(easy, CURLOPT_HEADERFUNCTION, on_header) == CURLE_OK &&
        set(easy, CURLOPT_HEADERDATA, transfer) == CURLE_OK &&
        set(easy, CURLOPT_WRITEFUNCTION, on_body) == CURLE_OK &&
        set(easy, CURLOPT_WRITEDATA, transfer) == CURLE_OK)
      return transfer;
  }
  transfer_release(transfer);
  return NULL;
}

void transfer_release(Transfer *transfer) {
  if (--transfer->holders > 0) return;
  const Curl *curl = transfer->exchange.curl;
  exchange_close(&transfer->exchange);
  if (curl != NULL) {
    curl->curl_slist_free_all(transfer->request_fields);
    curl->curl_slist_free_all(transfer->addresses);
    url_free(curl, &transfer->url);
  }
  jar_release(transfer->jar);
  decoder_close(&transfer->download.decoder);
  bytes_clear(&transfer->download.input);
  bytes_clear(&transfer->upload.pending);
  bytes_clear(&transfer->fields);
  free(transfer);
}

#endif

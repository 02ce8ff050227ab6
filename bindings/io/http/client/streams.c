#include <inttypes.h>

#ifdef LULL_HAVE_CURL
#include "bindings/io/http/client/streams.h"

/* The most of a write that waits here for libcurl. */
#define MOST_PENDING ((size_t)128 * 1024)

/* The response's body */

static Transfer *downloader(Transport *transport) {
  return CONTAINER_OF(transport, Transfer, download.transport);
}

static ssize_t download_read(Transport *transport, char *into, size_t size) {
  ssize_t count = transfer_read(downloader(transport), into, size);
  if (count == 0) exchange_touch(&downloader(transport)->exchange);
  return count == 0 ? UV_EAGAIN : count;
}

static ssize_t download_write(Transport *transport, const uv_buf_t *pieces, size_t count) {
  (void)transport, (void)pieces, (void)count;
  return UV_EBADF;
}

static void download_close(Transport *transport, bool abort) {
  (void)abort;
  transport->stream = NULL;
  transfer_stop(downloader(transport));
  transfer_release(downloader(transport));
}

/* To the reader of a Stream, EOF is a good end. */
static const char *download_explain(Transport *transport, int error, const char **code) {
  const Transfer *transfer = downloader(transport);
  if (error != UV_EPROTO) return NULL;
  *code = strcmp(transfer->code, "EOF") == 0 ? "EPROTO" : transfer->code;
  return transfer->reason;
}

void download_attach(Transfer *transfer, Stream *stream) {
  static const TransportKind kind = {.read = download_read,
                                     .write = download_write,
                                     .close = download_close,
                                     .explain = download_explain};
  transfer->holders++;
  stream_attach(stream, &transfer->download.transport, &kind);
}

/* The request's body */

static Transfer *uploader(Transport *transport) {
  return CONTAINER_OF(transport, Transfer, upload.transport);
}

size_t upload_give(char *into, size_t one, size_t size, void *context) {
  (void)one;
  Transfer *transfer = context;
  Upload *upload = &transfer->upload;
  size_t count = upload_available(upload);
  if (transfer_has_failed(transfer)) return CURL_READFUNC_ABORT;
  if (count == 0 && upload->is_finished) return 0;
  if (count == 0) {
    transfer->paused |= CURLPAUSE_SEND;
    return CURL_READFUNC_PAUSE;
  }
  if (count > size) count = size;
  memcpy(into, upload->pending.data, count);
  bytes_consume(&upload->pending, count);
  exchange_touch(&transfer->exchange);
  return count;
}

void upload_finish(Transfer *transfer) {
  Upload *upload = &transfer->upload;
  if (transfer->is_over) return;
  if (upload->length != UNKNOWN_LENGTH && upload->written < upload->length)
    transfer_fail(transfer, "EPROTO",
                  "the body has %" PRIu64 " bytes, but its content-length is %" PRIu64,
                  upload->written, upload->length);
  upload->is_finished = true;
  exchange_touch(&transfer->exchange);
}

static ssize_t upload_read(Transport *transport, char *into, size_t size) {
  (void)transport, (void)into, (void)size;
  return UV_EBADF;
}

static bool upload_is_refused(const Transfer *transfer) {
  return transfer->is_over || transfer_has_failed(transfer);
}

static ssize_t upload_write(Transport *transport, const uv_buf_t *pieces, size_t count) {
  Transfer *transfer = uploader(transport);
  Upload *upload = &transfer->upload;
  while (count > 1 && pieces->len == 0) pieces++, count--;
  if (!upload_is_refused(transfer) && pieces->len > upload->length - upload->written)
    transfer_fail(transfer, "EMSGSIZE", "the body is longer than its content-length of %" PRIu64,
                  upload->length);
  if (upload_is_refused(transfer)) return UV_EPIPE;
  size_t room = MOST_PENDING - upload->pending.size, size = pieces->len < room ? pieces->len : room;
  if (size == 0) return UV_EAGAIN;
  if (!bytes_append(&upload->pending, pieces->base, size)) return UV_ENOMEM;
  upload->written += size;
  exchange_touch(&transfer->exchange);
  return (ssize_t)size;
}

static int upload_flush(Transport *transport) {
  const Transfer *transfer = uploader(transport);
  if (upload_available(&transfer->upload) == 0) return 0;
  return upload_is_refused(transfer) ? UV_EPIPE : UV_EAGAIN;
}

static int upload_shutdown(Transport *transport) {
  upload_finish(uploader(transport));
  return transfer_has_failed(uploader(transport)) ? UV_EPIPE : 0;
}

static void upload_close(Transport *transport, bool abort) {
  Transfer *transfer = uploader(transport);
  transport->stream = NULL;
  if (abort && !transfer->is_over && !transfer->upload.is_finished)
    transfer_fail(transfer, "ECONNABORTED", "the request's body was aborted");
  transfer_release(transfer);
}

static const char *upload_explain(Transport *transport, int error, const char **code) {
  const Transfer *transfer = uploader(transport);
  if (error != UV_EPIPE || !upload_is_refused(transfer)) return NULL;
  if (!transfer_has_failed(transfer)) return "the server has answered, and takes no more";
  *code = transfer->code;
  return transfer->reason;
}

void upload_attach(Transfer *transfer, Stream *stream) {
  static const TransportKind kind = {.read = upload_read,
                                     .write = upload_write,
                                     .flush = upload_flush,
                                     .shutdown = upload_shutdown,
                                     .close = upload_close,
                                     .explain = upload_explain};
  transfer->holders++;
  stream_attach(stream, &transfer->upload.transport, &kind);
}

#endif

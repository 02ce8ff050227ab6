/* One request and its response, between libcurl's callbacks and those who wait for them. Nothing
 * here calls Lua. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_TRANSFER_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_TRANSFER_H

#include "bindings/io/http/client/decoder.h"
#include "bindings/io/http/client/engine.h"
#include "bindings/io/http/client/jar.h"
#include "bindings/io/http/client/url.h"
#include "bindings/io/stream/stream.h"

#define UNKNOWN_LENGTH UINT64_MAX

/* A body that is written as it is sent. */
typedef struct Upload {
  Transport transport; /* its `stream` is NULL unless one is open */
  Bytes pending;       /* written, and not yet taken by libcurl */
  uint64_t length, written;
  bool is_used, is_finished;
} Upload;

/* How much libcurl may take. The last byte of a declared length is held back until the source has
 * ended well: with it, the server would take the body for whole. */
static inline size_t upload_available(const Upload *upload) {
  bool holds_back = !upload->is_finished && upload->written == upload->length;
  return upload->pending.size - (holds_back && upload->pending.size > 0);
}

/* The body that is received. */
typedef struct Download {
  Transport transport; /* its `stream` is NULL unless one is open */
  Bytes input;         /* as it came */
  Decoder decoder;
  uint64_t length, received; /* of the bytes as they come */
  uint64_t limit, decoded;
  bool is_chunked;
  bool keeps_all; /* the server is never held back, and nobody is woken before the end */
  int steps;      /* of decoding, since the loop last had a turn */
} Download;

typedef struct Transfer {
  HttpExchange exchange;
  size_t holders; /* its object in Lua, and its streams */
  List waiters;   /* woken by any news */

  Url url;
  struct curl_slist *request_fields, *addresses;
  Jar *jar;
  Upload upload;
  bool omits_body;     /* the method is HEAD */
  bool has_large_body; /* so an answer may come while that is being sent */
  bool is_repeatable;  /* it may be sent again if a reused connection ends unanswered */
  bool is_sent;        /* a connection was open, and the request began to go out */
  bool needs_lookup;   /* it ended because the host's addresses, or a bridge, are lacking */
  int paused;          /* CURLPAUSE bits */

  long status;
  bool has_head;
  size_t header_size;
  Bytes fields;
  Download download;

  bool is_over;
  char code[32]; /* empty unless it has failed */
  char reason[CURL_ERROR_SIZE];
  char curl_message[CURL_ERROR_SIZE];
} Transfer;

/* Has one holder. NULL if memory ran out. */
Transfer *transfer_new(Engine *engine);
void transfer_release(Transfer *transfer);

static inline bool transfer_has_failed(const Transfer *transfer) { return transfer->code[0] != 0; }

/* Whether the whole response has come. The request's body may still be going out. */
static inline bool transfer_is_answered(const Transfer *transfer) {
  const Download *download = &transfer->download;
  return transfer->has_head && !transfer_has_failed(transfer) &&
         (transfer->is_over || download->received >= download->length);
}

/* Records the failure, unless there is one already, and drops the connection soon. libcurl's
 * callbacks may use it. */
void transfer_fail(Transfer *transfer, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, for a libuv error. */
void transfer_fail_with(Transfer *transfer, int error);

void transfer_fail_unanswered(Transfer *transfer);

/* Fails with what libcurl's result means. */
void transfer_explain_result(Transfer *transfer);

/* Drops the connection now, if the transfer is not over. It fails unless it was answered. */
void transfer_stop(Transfer *transfer);

/* Fails if `size` bytes are more than the body may have. */
bool transfer_check_size(Transfer *transfer, uint64_t size);

/* Reads the decoded body. Gives the count of bytes; 0 if the loop must have a turn first;
 * UV_EAGAIN; UV_EOF; or UV_EPROTO if the transfer has failed. */
ssize_t transfer_read(Transfer *transfer, char *into, size_t size);

#endif

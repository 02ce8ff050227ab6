/* The bodies of a transfer as Streams. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_STREAMS_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_STREAMS_H

#include "bindings/io/http/client/transfer.h"

/* Makes a fresh stream read the response's body. Closing it stops the transfer. */
void download_attach(Transfer *transfer, Stream *stream);

/* Makes a fresh stream write the request's body. That ends with its `shutdown` or with
 * upload_finish, but not with its `close`, which an error also brings about. */
void upload_attach(Transfer *transfer, Stream *stream);

/* Ends the body. Fails the transfer if that is shorter than was declared. */
void upload_finish(Transfer *transfer);

/* For CURLOPT_READFUNCTION, with the transfer as its context. */
size_t upload_give(char *into, size_t one, size_t size, void *context);

#endif

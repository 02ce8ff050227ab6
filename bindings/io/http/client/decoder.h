/* Undoes the content codings of a body, a little at a time, and as leniently as browsers do: a body
 * may be several gzip members, have padding after its end, or be deflate data without a wrapper.
 * One that stops short of its end is an error. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_DECODER_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_DECODER_H

#include <errno.h>
#include <sys/types.h>

#include "bindings/io/http/fields.h"
#include "runtime/base/bytes.h"

#define MOST_CODINGS 4

/* The error for a body that stops short. */
#define DECODER_CUT_OFF (-ENODATA)

typedef struct Coding Coding;

/* The undoing of one coding. */
typedef struct Stage {
  const Coding *coding;
  const void *library;
  void *state;  /* the library's, or NULL outside a member */
  Bytes output; /* what the next stage has yet to take */
  bool has_ended_member, ignores_rest, is_finished;
} Stage;

/* Zeroed, it has no coding to undo. */
typedef struct Decoder {
  Stage stages[MOST_CODINGS]; /* the first takes the bytes as they came */
  int count;
} Decoder;

/* An `accept-encoding` field with the codings that this build can undo. */
extern const char decoder_accept_line[];

/* Reads the `content-encoding` fields among `lines`. If any coding is unknown, none is undone.
 * Returns 0; UV_EPROTO if there are too many; or an error of library_prepare. May raise. */
int decoder_open(lua_State *L, Decoder *decoder, Span lines);

/* Does a bounded amount of work on `input`, of which there is no more to come if `is_last`. Gives
 * the count of bytes made, which may be 0; UV_EAGAIN if it needs more input; UV_EOF at the end; or
 * DECODER_CUT_OFF, UV_EPROTO or UV_ENOMEM. */
ssize_t decoder_read(Decoder *decoder, Bytes *input, bool is_last, char *into, size_t size);

void decoder_close(Decoder *decoder);

#endif

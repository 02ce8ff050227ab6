/* The methods of a Stream that write. */
#ifndef LULL_BINDINGS_IO_STREAM_WRITE_H
#define LULL_BINDINGS_IO_STREAM_WRITE_H

#include "bindings/io/stream/stream.h"

int stream_write(lua_State *L);
int stream_end_output(lua_State *L);

/* Gives a `write` that has begun a short time to end. After that it succeeds, and the `close` that
 * goes on flushing tells of any loss. So a task may await the writer before it reads the peer. */
void stream_limit_write(Stream *stream);

/* Lets go of the strings of a large write that has ended. The stream is at index 1. */
void stream_release_lent(lua_State *L, Stream *stream);

#endif

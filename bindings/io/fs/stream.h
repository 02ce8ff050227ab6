/* Streams over files. */
#ifndef LULL_BINDINGS_IO_FS_STREAM_H
#define LULL_BINDINGS_IO_FS_STREAM_H

#include "bindings/io/stream/stream.h"

/* As stream_attach_descriptor, for any descriptor: what cannot be polled is read and written on
 * a thread. It sets the stream's source to match. */
int stream_attach_file(Stream *stream, int descriptor, DescriptorKind kind);

/* A Lua function: has the system store what the file that is argument 1 has been given so far. */
int stream_sync(lua_State *L);

#endif

/* The methods of a Stream that read, or move the place of reading. */
#ifndef LULL_BINDINGS_IO_STREAM_READ_H
#define LULL_BINDINGS_IO_STREAM_READ_H

#include "bindings/io/stream/stream.h"

int stream_read(lua_State *L);
int stream_read_exactly(lua_State *L);
int stream_read_line(lua_State *L);
int stream_read_all(lua_State *L);
int stream_lines(lua_State *L);
int stream_seek(lua_State *L);
SelectFunction stream_select;

#endif

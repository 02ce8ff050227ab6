/* What the files behind stream.h share. */
#ifndef LULL_BINDINGS_IO_STREAM_METHODS_H
#define LULL_BINDINGS_IO_STREAM_METHODS_H

#include "bindings/io/stream/stream.h"

/* One wait, for each source that a stream can have. Each hands over, so its `finish` sees to a
 * cancellation that came after the wake-up. */
#define STREAM_WAIT_KINDS(...)                                                                     \
  {                                                                                                \
    [SOURCE_WORK] = {.source = SOURCE_WORK, .hands_over = true, __VA_ARGS__}, [SOURCE_PEER] = {    \
      .source = SOURCE_PEER,                                                                       \
      .hands_over = true,                                                                          \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }

/* Wakes the first of `writers`, unless a write is under way or about to be. */
void stream_pass_turn(Stream *stream);

/* Closes the stream to its users and wakes them, but leaves the transport to flush. */
void stream_turn_away(Stream *stream);

int stream_read(lua_State *L);
int stream_read_exactly(lua_State *L);
int stream_read_line(lua_State *L);
int stream_read_all(lua_State *L);
int stream_lines(lua_State *L);

#endif

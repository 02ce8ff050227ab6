/* lull.WebSocket: an Endpoint as Lua sees it. */
#ifndef LULL_BINDINGS_IO_WEBSOCKET_SOCKET_H
#define LULL_BINDINGS_IO_WEBSOCKET_SOCKET_H

#include <lua.h>

/* open(stream, is_client, max_message, ping, protocol): takes over a stream whose opening handshake
 * is done. */
int websocket_open(lua_State *L);

#endif

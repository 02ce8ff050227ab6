/* lull.WebSocket: an Endpoint as Lua sees it. */
#ifndef LULL_BINDINGS_IO_WEBSOCKET_SOCKET_H
#define LULL_BINDINGS_IO_WEBSOCKET_SOCKET_H

#include <lua.h>

/* open(stream, is_client, max_message, ping, protocol, gone): takes over a stream whose opening
 * handshake is done. `gone` is nil, or an Event to set when the connection has ended. */
int websocket_open(lua_State *L);

#endif

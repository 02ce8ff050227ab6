---@meta lull.websocket

--- WebSocket (RFC 6455), as a client and in an HTTP handler.
local websocket = {}

--- The options of both sides.
---@class lull.websocket.Options
---@field protocols? string[] The subprotocols that this side speaks, the preferred one first.
---@field max_message? number The most bytes of a message from the peer, past which the socket is closed with 1009; 16 MiB by default.
---@field ping? number Seconds between pings. A peer that does not answer in as long is dropped. The default is 20, and 0 is off.

--- The options of `connect`.
---@class lull.websocket.ConnectOptions: lull.websocket.Options
---@field headers? lull.http.Headers Further headers for the request.
---@field tls? boolean|lull.TlsOptions For a `wss://` URL, as in `net.connect`.

--- The options of `accept`.
---@class lull.websocket.AcceptOptions: lull.websocket.Options
---@field origins? string|string[] The origins that may connect besides the request's own host, such as `"https://app.example"`; or `"*"` for any.

--- Connects to a server, and does the opening handshake.
---@param url string A `ws://` or `wss://` URL.
---@param options? lull.websocket.ConnectOptions
---@return lull.WebSocket? socket
---@return string? message
---@return string? code As for `net.connect`, or `"EPROTO"` if the server refuses the handshake.
function websocket.connect(url, options) end

--- Gives the response for a handler to return. The server then upgrades the connection, calls
--- `fn(socket)`, and closes the socket. A bad handshake gets 400 or 426, and a foreign origin 403.
---@param request lull.http.Request
---@param fn fun(socket: lull.WebSocket)
---@param options? lull.websocket.AcceptOptions
---@return integer status
---@return any body
---@return lull.http.Headers headers
function websocket.accept(request, fn, options) end

--- One end of a WebSocket. Any number of tasks may share it, and it works with `<close>`.
---@class lull.WebSocket
---@field protocol string? The subprotocol that was agreed on.
---@field close_code integer? Once closed: the peer's code, 1005 if it gave none, 1006 if the connection was lost, or the code that the peer was sent for breaking a rule.
---@field close_reason string? Once closed: the text that goes with that code.
local WebSocket = {}

--- Sends a text message, and waits for a slow peer. If it is cancelled, the message goes either
--- whole or not at all.
---@param text string|number In UTF-8.
---@return true? sent
---@return string? message
---@return string? code `"EBADF"` after `close`, and `"EPIPE"` if the socket closed otherwise.
function WebSocket:send(text) end

--- As `send`, for a message of any bytes.
---@param data string|number
---@return true? sent
---@return string? message
---@return string? code
function WebSocket:send_binary(data) end

--- Waits for a whole message. Cancelling loses none.
---@return string? data
---@return string type `"text"` or `"binary"`; or, once the socket is closed, a message.
---@return string? code `"EOF"` once the socket is closed.
function WebSocket:receive() end

--- An iterator over the data and type of each message, which ends when the socket is closed.
---@return fun(): string?, "text"|"binary" iterator
function WebSocket:messages() end

--- Sends a close frame, and waits up to 5 seconds for the peer's. Messages that were not received
--- are discarded. Harmless on a closed socket.
---@param code? integer 1000 by default.
---@param reason? string At most 123 bytes of UTF-8.
---@return true? closed
---@return string? message
---@return string? code Such as `"ETIMEDOUT"`. The socket is closed all the same.
function WebSocket:close(code, reason) end

return websocket

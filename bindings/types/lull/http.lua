---@meta lull.http

--- An HTTP/1.1 client and server.
---@class lull.http
local http = {}

--- Headers to send. A list gives one line for each of its values. A CR, LF or other control
--- character is misuse. `content-length` and `transfer-encoding` are lull's to set.
---@alias lull.http.Headers table<string, string|number|(string|number)[]>

--- What a handler is asked.
---@class lull.http.Request
---@field method string Such as `"GET"`.
---@field target string The path and query as they were sent.
---@field path string The path, decoded. It may hold `..`.
---@field query table<string, string> The query, decoded. Of repeated names the last counts.
---@field headers table<string, string> By names in lower case. Repeats are joined by commas, and those of `cookie` by semicolons.
---@field body string The whole body, or `""`.
---@field peer string The client's address, as the first result of `Stream:peer`.

--- The options of `serve`.
---@class lull.http.ServeOptions
---@field max_body? number The most bytes of a request's body, past which it gets 413; 16 MiB by default.
---@field max_header? number The most bytes of its request line and headers, past which it gets 431; 64 KiB by default.
---@field idle? number Seconds after which a client that idles, dribbles or does not read is dropped; 60 by default.

--- Percent-encodes text for use as one segment of a path, or as one name or value of a query.
---@param text string|number
---@return string
function http.escape(text) end

--- Answers HTTP/1.1 on a listener, with a task for each connection. It returns once the listener
--- has been closed and the handlers have ended; cancelling it cancels them. A handler's error is
--- printed, and gives a 500.
---@param listener lull.Listener TCP, Unix or TLS.
---@param handler fun(request: lull.http.Request): integer, string?, lull.http.Headers? Returns the status, the body and any headers.
---@param options? lull.http.ServeOptions
function http.serve(listener, handler, options) end

return http

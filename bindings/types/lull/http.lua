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
---@field body string|lull.Stream The whole body, or `""`. With the option `stream`, a Stream, which is closed when the response ends.
---@field peer string The client's address, as the first result of `Stream:peer`.
---@field params table<string, string> The parameters of the pattern that `http.router` has matched, decoded.
---@field gone lull.Event Set when the client has left, or the connection has ended.
---@field json fun(self: lull.http.Request): any, string?, string? Decodes the body as `json.decode` does.

--- What a handler may return as the body. A Stream is copied and then closed. A function is called
--- with a Stream to write to, and fails by raising or by returning `nil, message`.
---@alias lull.http.ResponseBody string|lull.Stream|fun(out: lull.Stream): any, any

--- Returns the status, the body and any headers.
---@alias lull.http.Handler fun(request: lull.http.Request): integer, lull.http.ResponseBody?, lull.http.Headers?

--- The options of `serve`.
---@class lull.http.ServeOptions
---@field stream? boolean|fun(request: lull.http.Request): any Whether `request.body` is a Stream. A function decides from the request without its body.
---@field on_error? fun(err: any, request: lull.http.Request): integer?, lull.http.ResponseBody?, lull.http.Headers? Takes a handler's error in place of the report, and may return the response.
---@field cancel_when_gone? boolean Cancels the handler, and its body, when the client leaves.
---@field max_connections? number At this many connections, accepting pauses. By default there is no limit.
---@field max_body? number The most bytes of a request's body, past which it gets 413; 16 MiB by default, and no limit for a Stream.
---@field max_header? number The most bytes of its request line and headers, past which it gets 431; 64 KiB by default.
---@field idle? number Seconds after which a client that idles, dribbles or does not read is dropped; 60 by default.

--- A field of a form.
---@class lull.http.FormPart
---@field name string
---@field data string
---@field filename? string Only a file has one. It is the client's text, and not safe as a path.
---@field content_type? string

--- The attributes of a cookie.
---@class lull.http.CookieAttributes
---@field domain? string
---@field path? string
---@field max_age? integer Seconds for which it is kept. 0 removes it.
---@field expires? number When it ends, in seconds since 1970.
---@field same_site? "Strict"|"Lax"|"None"
---@field secure? boolean
---@field http_only? boolean
---@field partitioned? boolean

--- Percent-encodes text for use as one segment of a path, or as one name or value of a query.
---@param text string|number
---@return string
function http.escape(text) end

--- Undoes percent-encoding. A `+`, and a `%` that begins no escape, stay as they are.
---@param text string
---@return string
function http.unescape(text) end

--- Decodes a query, in which `+` is a space, into the list of values for each name.
---@param text string With or without its `?`.
---@return table<string, string[]>
function http.parse_query(text) end

--- Answers HTTP/1.1 on a listener, with a task for each connection. It returns once the listener
--- has been closed and the handlers have ended; cancelling it cancels them. A handler's error is
--- reported, and gives a 500.
---@param listener lull.Listener TCP, Unix or TLS.
---@param handler lull.http.Handler
---@param options? lull.http.ServeOptions
function http.serve(listener, handler, options) end

--- Makes a handler that passes each request to the most specific pattern that matches it, and sets
--- `request.params`. It answers 404 and 405 itself, and HEAD by GET. Patterns that tie are misuse.
---@param handlers table<string, lull.http.Handler> By patterns such as `"GET /orders/{id}"` and `"/files/{path...}"`.
---@return lull.http.Handler
function http.router(handlers) end

--- Makes a handler that sends the file of `folder` which `request.params.path`, or else the path,
--- names: with its type, `etag` and ranges, and `index.html` for a folder. Nothing outside the
--- folder is reachable.
---@param folder string
---@return lull.http.Handler
function http.files(folder) end

--- A handler that gives `lull.stats()` in Prometheus' text format.
---@param request? lull.http.Request
---@return integer status
---@return string body
---@return lull.http.Headers headers
function http.metrics(request) end

--- Reads a URL-encoded or multipart form from the body. Of repeated names the last counts.
---@param request lull.http.Request
---@return table<string, string|lull.http.FormPart>? fields By name: the text, or the part if it is a file.
---@return lull.http.FormPart[]|string parts Every field, in order. After a failure, the message.
---@return string? code `"EINVAL"` for a body that is no form, and `"EMSGSIZE"` past a limit.
function http.form(request) end

--- The cookies of a request, decoded, by name. Of repeated names the first counts.
---@param request lull.http.Request
---@return table<string, string>
function http.cookies(request) end

--- Makes the value of a `set-cookie` header.
---@param name string
---@param value string|number Any bytes. Those that a cookie cannot hold are percent-encoded.
---@param attributes? lull.http.CookieAttributes
---@return string
function http.cookie(name, value, attributes) end

return http

---@meta lull.http

--- An HTTP/1.1 client and server.
local http = {}

--- Headers to send. A list gives one line for each of its values. A CR, LF or other control
--- character is misuse. `content-length` and `transfer-encoding` are lull's to set.
---@alias lull.http.Headers table<string, string|number|(string|number)[]>

--- The options of `get` and `post`.
---@class lull.http.Options
---@field headers? lull.http.Headers Headers to send.
---@field timeout? number Seconds for the whole request, redirects included; then it fails with `"ETIMEDOUT"`. By default there is no limit.
---@field redirects? integer How many redirects to follow; 10 by default. With 0, a redirect is returned as the response.
---@field ca? string A file of the certificate authorities to trust in place of the system's.
---@field max_body? number The most bytes of body, after decompression; 256 MiB by default.

--- The options of `request`.
---@class lull.http.RequestOptions: lull.http.Options
---@field url string An `http://` or `https://` URL.
---@field method? string `"GET"` by default, or `"POST"` if there is a body.
---@field body? string The body to send.

--- What a server answered.
---@class lull.http.Response
---@field status integer The status code.
---@field headers {[string]: string, ["set-cookie"]: string[]?} By names in lower case. Repeats are joined by commas, but `set-cookie` is a list.
---@field body string The body, decompressed.
---@field url string The URL that answered, after any redirects.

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

--- Sends a GET request and waits for the whole response, whatever its status.
---@param url string An `http://` or `https://` URL.
---@param options? lull.http.Options
---@return lull.http.Response? response
---@return string? message
---@return string? code
function http.get(url, options) end

--- Sends a POST request and waits for the whole response, whatever its status.
---@param url string An `http://` or `https://` URL.
---@param body string
---@param options? lull.http.Options
---@return lull.http.Response? response
---@return string? message
---@return string? code
function http.post(url, body, options) end

--- Sends a request with any method and waits for the whole response, whatever its status.
---@param options lull.http.RequestOptions
---@return lull.http.Response? response
---@return string? message
---@return string? code
function http.request(options) end

--- Gives the absolute URL that a link on the page at `base` leads to, without its fragment. Fails
--- unless that is a valid HTTP or HTTPS URL. Never waits.
---@param base string
---@param reference string
---@return string? url
---@return string? message
---@return string? code
function http.resolve_url(base, reference) end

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

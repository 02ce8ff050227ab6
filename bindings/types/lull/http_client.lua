---@meta

---@class lull.http
local http = {}

--- The fields of a query or a form. A list gives the name once for each of its values.
---@alias lull.http.Fields table<string, string|number|boolean|(string|number|boolean)[]>

--- A request's body: a string; a Stream, which is copied and then closed; or a function, which is
--- called with a Stream to write to. The last two go chunked, unless `content-length` is given.
---@alias lull.http.RequestBody string|lull.Stream|fun(out: lull.Stream): any

--- Keeps the cookies that servers set, for the requests that are given it.
---@class lull.http.Jar

--- The options of `get`.
---@class lull.http.Options
---@field headers? lull.http.Headers Headers to send. One that is `false` is left out.
---@field query? lull.http.Fields Added to the URL's query.
---@field timeout? number Seconds until the call returns, redirects included; then it fails with `"ETIMEDOUT"`. By default there is no limit.
---@field connect_timeout? number The same for the lookup, the connection and the TLS handshake; 300 by default.
---@field redirects? integer How many redirects to follow; 10 by default. With 0, a redirect is returned as the response.
---@field stream? boolean Returns at the end of the headers, with a Stream as the body.
---@field max_body? number The most bytes of body, after decompression; 256 MiB by default, or no limit with `stream`.
---@field decompress? boolean With `false`, compression is not asked for, and the body is given as it came.
---@field cookies? lull.http.Jar From `http.jar()`.
---@field tls? boolean|lull.TlsOptions Whom to trust and which certificate to show, as in `lull.net`.
---@field ca? string Short for `tls = {ca = ...}`: a file of the only authorities to trust.
---@field unix? string The path of a Unix socket to connect to, in place of the URL's host.

--- The options of `post`.
---@class lull.http.PostOptions: lull.http.Options
---@field json? table Sent as JSON, in place of a body.
---@field form? lull.http.Fields Sent as a URL-encoded form, in place of a body.

--- The options of `request`.
---@class lull.http.RequestOptions: lull.http.PostOptions
---@field url string An `http://` or `https://` URL.
---@field method? string `"GET"` by default, or `"POST"` if there is a body.
---@field body? lull.http.RequestBody The body to send.

--- What a server answered. As a `<close>` variable it closes a body that is a Stream.
---@class lull.http.Response
---@field status integer The status code.
---@field headers {[string]: string, ["set-cookie"]: string[]?} By names in lower case. Repeats are joined by commas, but `set-cookie` is a list.
---@field body string|lull.Stream The body, decompressed. It is a Stream with the option `stream`.
---@field url string The URL that answered, after any redirects.
local Response = {}

--- Decodes the body as `json.decode` does. A Stream is read to its end, up to 256 MiB, and closed.
---@return any value
---@return string? message
---@return string? code
function Response:json() end

--- Sends a GET request and waits for the response, whatever its status.
---@param url string An `http://` or `https://` URL.
---@param options? lull.http.Options
---@return lull.http.Response? response
---@return string? message
---@return string? code
function http.get(url, options) end

--- Sends a POST request and waits for the response, whatever its status.
---@param url string An `http://` or `https://` URL.
---@param body lull.http.RequestBody? nil with the option `json` or `form`.
---@param options? lull.http.PostOptions
---@return lull.http.Response? response
---@return string? message
---@return string? code
function http.post(url, body, options) end

--- Sends a request with any method and waits for the response, whatever its status.
---@param options lull.http.RequestOptions
---@return lull.http.Response? response
---@return string? message
---@return string? code
function http.request(options) end

--- Makes an empty cookie jar.
---@return lull.http.Jar
function http.jar() end

--- Gives the absolute URL that a link on the page at `base` leads to, without its fragment. Fails
--- unless that is a valid HTTP or HTTPS URL. Never waits.
---@param base string
---@param reference string
---@return string? url
---@return string? message
---@return string? code
function http.resolve_url(base, reference) end

---@meta

---@class lull.http
local http = {}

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

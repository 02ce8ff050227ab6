--- lull.http: the client's calls, joined by the server's.
local import = ...
local check = import "check"
local client = import "http_client"
local core = import "native.core"

local http = {}

local MIB = 1024 * 1024

local client_options = {
  headers = "table",
  timeout = "number",
  redirects = "integer",
  ca = "string",
  max_body = "number",
}
local request_options = { url = "string", method = "string", body = "string" }
for key, expected in pairs(client_options) do
  request_options[key] = expected
end

--- Returns the option `key`, a count of at least `least`, where `math.huge` means no limit.
---@return integer
local function count_option(name, position, options, key, least, default)
  local value = options[key] or default
  local count = value >= math.maxinteger and math.maxinteger or math.tointeger(value)
  if not count or count < least then
    check.refuse(name, position, "option '%s' must be a whole number, at least %d", key, least)
  end
  return count --[[@as integer]]
end

local function default_authorities()
  local file = os.getenv "SSL_CERT_FILE"
  return file ~= "" and file or nil
end

--- Makes a request of options whose types have been checked, if the function `name` can wait.
---@param name string
---@param position integer
---@param options table
---@return lull.http.Outgoing
local function outgoing(name, position, options)
  local headers, timeout, ca = options.headers or {}, options.timeout, options.ca
  local fault = import("native.http_client").fault_in_headers(headers)
  if fault then check.refuse(name, position, "%s", fault) end
  if timeout ~= timeout then check.refuse(name, position, "option 'timeout' is NaN") end
  if ca and ca:find "\0" then check.refuse(name, position, "option 'ca' has a NUL in it") end
  core.check_can_wait(name)
  return {
    headers = headers,
    timeout = timeout,
    ca = ca or default_authorities(),
    redirects = count_option(name, position, options, "redirects", 0, 10),
    max_body = count_option(name, position, options, "max_body", 0, 256 * MIB),
  }
end

function http.get(url, options)
  check.argument("get", 1, url, "string")
  options = check.options("get", 2, options, client_options)
  return client.fetch(outgoing("get", 2, options), "GET", url)
end

function http.post(url, body, options)
  check.argument("post", 1, url, "string")
  check.argument("post", 2, body, "string")
  options = check.options("post", 3, options, client_options)
  return client.fetch(outgoing("post", 3, options), "POST", url, body)
end

local expects_body = { POST = true, PUT = true, PATCH = true }

function http.request(options)
  check.argument("request", 1, options, "table")
  check.options("request", 1, options, request_options)
  if not options.url then check.refuse("request", 1, "option 'url' is missing") end
  local method = (options.method or (options.body and "POST" or "GET")):upper()
  if not method:find "^[%w!#$%%&'*+.^_`|~-]+$" then
    check.refuse("request", 1, "%q is not a valid method", method)
  end
  if method == "HEAD" and options.body then check.refuse("request", 1, "HEAD takes no body") end
  local body = options.body or (expects_body[method] and "" or nil)
  return client.fetch(outgoing("request", 1, options), method, options.url, body)
end

function http.resolve_url(base, reference)
  check.argument("resolve_url", 1, base, "string")
  check.argument("resolve_url", 2, reference, "string")
  local url, message, code = client.locate(nil, base)
  if url then
    url, message, code = client.locate(url, reference)
  end
  if url then return url end
  return nil, message, code
end

function http.escape(text)
  check.argument("escape", 1, text, "string or number")
  return client.encode(tostring(text), "[^A-Za-z0-9._~-]")
end

for name, fn in pairs(import "http_server") do
  http[name] = fn
end

return http

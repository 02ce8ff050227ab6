--- Checks the options of the HTTP client, and makes a request of them.
local import = ...
local check = import "check"
local core = import "native.core"
local urls = import "http_url"

local DEFAULT_MAX_BODY = 256 * 1024 * 1024
local NONE = {}

local options_of = {}

local function extended(base, more)
  for key, expected in pairs(base) do
    more[key] = expected
  end
  return more
end

options_of.get = {
  headers = "table",
  query = "table",
  timeout = "number",
  connect_timeout = "number",
  redirects = "integer",
  max_body = "number",
  stream = "boolean",
  decompress = "boolean",
  ca = "string",
  tls = "boolean or table",
  unix = "string",
  cookies = "userdata",
}
options_of.post = extended(options_of.get, { json = "table", form = "table" })
options_of.request = extended(
  options_of.post,
  { url = "string", method = "string", body = "string or userdata or function" }
)

---@param value any
---@return boolean
function options_of.is_body(value)
  return type(value) == "string" or getmetatable(value) == "lull.Stream" or core.is_callable(value)
end

--- The call whose options are being checked.
---@class lull.http.Call
---@field name string
---@field position integer
---@field options table

---@param call lull.http.Call
---@param format string
---@param ... any
local function refuse(call, format, ...)
  check.refuse(call.name, call.position, format, ...)
end

--- Returns the option `key`, a count, where `math.huge` means no limit.
---@param call lull.http.Call
---@return integer
local function count_option(call, key, default)
  local value = call.options[key] or default
  local count = value >= math.maxinteger and math.maxinteger or math.tointeger(value)
  if not count or count < 0 then
    refuse(call, "option '%s' must be a whole number, at least 0", key)
  end
  return count --[[@as integer]]
end

---@param call lull.http.Call
---@return number?
local function seconds_option(call, key)
  local value = call.options[key]
  if value ~= value then refuse(call, "option '%s' is NaN", key) end
  return value
end

---@param call lull.http.Call
---@return string?
local function path_option(call, key)
  local value = call.options[key]
  if value and value:find "\0" then refuse(call, "option '%s' has a NUL in it", key) end
  return value
end

---@param call lull.http.Call
---@return string?
local function fields_option(call, key)
  if not call.options[key] then return nil end
  local text, fault = urls.encode_fields(call.options[key])
  if not text then refuse(call, "option '%s': %s", key, fault) end
  return text
end

---@param call lull.http.Call
---@return lull.TlsOptions
local function tls_option(call)
  local ca, tls = path_option(call, "ca"), call.options.tls
  tls = tls and import("tls").check(call.name, call.position, tls) or NONE
  if ca and tls.ca then refuse(call, "option 'ca' is given twice") end
  return ca and extended(tls, { ca = ca }) or tls
end

--- Gives the key under which `headers` has `name`, in any case, and the value.
---@param headers table
---@param name string in lower case
---@return string?, any
local function find_header(headers, name)
  for key, value in next, headers do
    if #key == #name and key:lower() == name then return key, value end
  end
end

--- Sets a header on a copy, since the table may be the caller's.
---@param request lull.http.Outgoing
local function set_header(request, name, value)
  local headers = {}
  for key, each in next, request.headers do
    headers[key] = each
  end
  headers[name] = value
  request.headers = headers
end

---@param call lull.http.Call
---@param request lull.http.Outgoing
local function encode_body(call, request)
  local json, form = call.options.json, call.options.form
  if request.body or json and form then
    refuse(call, "give only one of a body, 'json' and 'form'")
  end
  request.body = json and import("json").encode(json) or fields_option(call, "form")
  if find_header(request.headers, "content-type") then return end
  local kind = json and "application/json" or "application/x-www-form-urlencoded"
  set_header(request, "Content-Type", kind)
end

---@param call lull.http.Call
---@param headers table
---@return integer?
local function declared_length(call, headers)
  local _, value = find_header(headers, "content-length")
  if not value then return nil end
  if type(value) == "string" then value = tonumber(value:match "^%s*(%d+)%s*$" or "") end
  local length = type(value) == "number" and math.tointeger(value)
  if not length or length < 0 then
    refuse(call, "header 'content-length' is not one whole number")
  end
  return length --[[@as integer]]
end

--- A `cookie` header goes on one line with the jar's cookies, and `false` leaves those out too.
---@param call lull.http.Call
---@param request lull.http.Outgoing
local function add_jar(call, request)
  local jar = call.options.cookies
  if getmetatable(jar) ~= "lull.http.Jar" then
    refuse(call, "option 'cookies': a jar of http.jar() expected, got %s", check.type_name(jar))
  end
  local key, value = find_header(request.headers, "cookie")
  if type(value) == "table" then set_header(request, key, table.concat(value, "; ")) end
  request.jar = value ~= false and jar or nil
end

--- Makes a request of options whose types have been checked, if the function `name` can wait.
---@param name string
---@param position integer of the options among its arguments
---@param options table
---@param method string
---@param url string
---@param body (string|lull.Stream|function)?
---@return lull.http.Outgoing
function options_of.outgoing(name, position, options, method, url, body)
  local call = { name = name, position = position, options = options }
  local headers = options.headers or NONE
  local fault = import("native.http_client").fault_in_headers(headers)
  if fault then refuse(call, "%s", fault) end
  local request = {
    url = url,
    method = method,
    headers = headers,
    body = body,
    length = body and type(body) ~= "string" and declared_length(call, headers) or nil,
    query = fields_option(call, "query"),
    timeout = seconds_option(call, "timeout"),
    connect_timeout = seconds_option(call, "connect_timeout"),
    redirects = count_option(call, "redirects", 10),
    max_body = count_option(call, "max_body", options.stream and math.huge or DEFAULT_MAX_BODY),
    tls = tls_option(call),
    unix = path_option(call, "unix"),
    stream = options.stream,
    decompress = options.decompress ~= false,
  }
  if options.json or options.form then encode_body(call, request) end
  if options.cookies then add_jar(call, request) end
  core.check_can_wait(name)
  return request
end

return options_of

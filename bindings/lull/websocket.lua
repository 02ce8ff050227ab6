--- lull.websocket: the checks of its arguments, and the two ends of the opening handshake.
local import = ...
local check = import "check"
local core = import "native.core"
local handshake = import "websocket_handshake"
local native = import "native.websocket"
local net = import "net"
local upgrade = import "http_upgrade"

local websocket = {}

local MAX_MESSAGE, PING = 16 * 1024 * 1024, 20
local NONE = {}
local TOKEN = "^[A-Za-z0-9!#$%%&'*+.^_`|~-]+$"

local CONNECT_OPTIONS = {
  headers = "table",
  tls = "boolean or table",
  protocols = "table",
  max_message = "number",
  ping = "number",
}
local ACCEPT_OPTIONS = {
  origins = "string or table",
  protocols = "table",
  max_message = "number",
  ping = "number",
}

--- Returns the options `max_message` and `ping`.
---@param name string
---@param position integer
---@param options table
---@return integer max_message, number ping
local function check_limits(name, position, options)
  local given, ping = options.max_message or MAX_MESSAGE, options.ping or PING
  local most = given >= math.maxinteger and math.maxinteger or math.tointeger(given) or -1
  if most < 0 then
    check.refuse(name, position, "option 'max_message' must be a whole number, at least 0")
  end
  if ping < 0 or ping ~= ping then
    check.refuse(name, position, "option 'ping' must be at least 0")
  end
  return most, ping
end

--- Checks the option `key`, a list of strings that match `pattern`, and returns it or an empty one.
---@param name string
---@param position integer
---@param key string
---@param list string[]?
---@param pattern string
---@return string[]
local function check_list(name, position, key, list, pattern)
  if not list then return NONE end
  for index = 1, check.list(name, position, list) do
    local item = list[index]
    if type(item) ~= "string" or not item:find(pattern) then
      check.refuse(name, position, "option '%s': %q is not valid", key, tostring(item))
    end
  end
  return list
end

--- Returns the user's headers as lists of strings, by names in lower case.
---@param headers table
---@return table<string, string[]>
local function check_headers(headers)
  local checked = {}
  for name, values in next, headers do
    if type(name) ~= "string" or not name:find(TOKEN) then
      check.refuse("connect", 2, "%q is not a valid name for a header", tostring(name))
    end
    name = name:lower()
    if handshake.OWN_HEADERS[name] then
      check.refuse("connect", 2, "the header '%s' is lull's to set", name)
    end
    local list = checked[name] or {}
    for _, value in ipairs(type(values) == "table" and values or { values or nil }) do
      if type(value) == "number" then value = tostring(value) end
      if type(value) ~= "string" or value:find "[\0-\8\n-\31\127]" then
        check.refuse("connect", 2, "header '%s': text without control characters expected", name)
      end
      list[#list + 1] = value
    end
    checked[name] = list
  end
  return checked
end

--- For `<close>`: closes `stream` unless that has been taken out.
local holder = {
  __close = function(self)
    if self.stream then self.stream:close() end
  end,
}

function websocket.connect(url, options)
  check.argument("connect", 1, url, "string")
  options = check.options("connect", 2, options, CONNECT_OPTIONS)
  local max_message, ping = check_limits("connect", 2, options)
  local protocols = check_list("connect", 2, "protocols", options.protocols, TOKEN)
  local headers = check_headers(options.headers or {})
  core.check_can_wait "connect"

  local place, stream, protocol, message, code
  place, message, code = handshake.parse_url(url)
  if not place then return nil, message, code end
  if options.tls and not place.is_secure then
    check.refuse("connect", 2, "option 'tls' needs a wss:// URL")
  end
  local tls = place.is_secure and (options.tls or true)
  stream, message, code = net.connect(place.host, place.port, { tls = tls })
  if not stream then return nil, message, code end

  local held <close> = setmetatable({ stream = stream }, holder)
  protocol, message, code = handshake.ask(stream, place, headers, protocols)
  if protocol == nil then return nil, message, code end
  local socket = native.open(stream, true, max_message, ping, protocol or nil)
  held.stream = nil
  return socket
end

function websocket.accept(request, fn, options)
  if type(request) ~= "table" or type(request.headers) ~= "table" then
    check.refuse("accept", 1, "a request expected, got %s", check.type_name(request))
  end
  check.argument("accept", 2, fn, "function")
  options = options == nil and NONE or check.options("accept", 3, options, ACCEPT_OPTIONS)
  local max_message, ping = check_limits("accept", 3, options)
  local protocols = check_list("accept", 3, "protocols", options.protocols, TOKEN)
  local origins = type(options.origins) == "string" and { options.origins } or options.origins
  origins = check_list("accept", 3, "origins", origins, ".")

  local status, refusal, headers = handshake.answer(request, origins, protocols)
  if status ~= 101 then return status, refusal, headers end
  local protocol, gone = headers["sec-websocket-protocol"], request.gone
  local function serve(stream)
    local socket <close> = native.open(stream, false, max_message, ping, protocol, gone)
    fn(socket)
  end
  return status, upgrade.new(serve), headers
end

return websocket

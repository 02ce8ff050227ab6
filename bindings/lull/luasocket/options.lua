--- `setoption` and `getoption`.
local import = ...
local check = import "check"
local native = import "native.drivers"
local object = import "luasocket.object"

local options = {}

--- The kind of each option's value, for connections and for datagrams.
local STREAM = {
  ["keepalive"] = "boolean",
  ["linger"] = "linger",
  ["tcp-keepcnt"] = "number",
  ["tcp-keepidle"] = "number",
  ["tcp-keepintvl"] = "number",
  ["tcp-nodelay"] = "boolean",
}
local DATAGRAM = {
  ["broadcast"] = "boolean",
  ["dontroute"] = "boolean",
  ["ip-add-membership"] = "group",
  ["ip-drop-membership"] = "group",
  ["ip-multicast-if"] = "address",
  ["ip-multicast-loop"] = "boolean",
  ["ip-multicast-ttl"] = "number",
  ["ipv6-add-membership"] = "group",
  ["ipv6-drop-membership"] = "group",
  ["ipv6-multicast-hops"] = "number",
  ["ipv6-multicast-loop"] = "boolean",
  ["ipv6-unicast-hops"] = "number",
}
for _, kinds in ipairs { STREAM, DATAGRAM } do
  kinds["reuseaddr"], kinds["reuseport"], kinds["ipv6-v6only"] = "boolean", "boolean", "boolean"
  kinds["recv-buffer-size"], kinds["send-buffer-size"] = "number", "number"
end

--- lull.net turns these on by itself. To a script they are off until it sets them.
local ON_BY_DEFAULT = { ["tcp-nodelay"] = true, ["reuseaddr"] = true }

---@param host any
---@return string
local function pack_address(host)
  local bytes = type(host) == "string" and native.pack_address(host == "*" and "0.0.0.0" or host)
  return bytes or check.refuse("setoption", 2, "ip expected") --[[@as string]]
end

--- Each checks a value, and gives its bytes for the system.
local PACK = { address = pack_address }

function PACK.boolean(value)
  check.argument("setoption", 2, value, "boolean")
  return string.pack("i", value and 1 or 0)
end

function PACK.number(value)
  local number = object.truncate(object.number("setoption", 2, value))
  return string.pack("i", math.max(-0x7fffffff, math.min(number, 0x7fffffff)))
end

function PACK.group(value)
  check.argument("setoption", 2, value, "table")
  local group = pack_address(value.multiaddr)
  return group
    .. (#group == 4 and pack_address(value.interface) or PACK.number(value.interface or 0))
end

--- The system is not told, since it would block in `close`. Output is delivered without that.
---@param value any
---@return {on: boolean, timeout: integer}
local function check_linger(value)
  check.argument("setoption", 2, value, "table")
  if type(value.on) ~= "boolean" then
    check.refuse("setoption", 2, "boolean 'on' field expected")
  end
  local timeout = tonumber(value.timeout)
  if not timeout then check.refuse("setoption", 2, "number 'timeout' field expected") end
  return { on = value.on, timeout = object.truncate(timeout or 0) }
end

---@param method string
---@param state lull.private.SocketState
---@param name any
---@return string
local function kind_of(method, state, name)
  local kind = (state.is_datagram and DATAGRAM or STREAM)[object.text(method, 1, name)]
  return kind or check.refuse(method, 1, "unsupported option `%s'", name) --[[@as string]]
end

--- Sets the options again, on a socket that has replaced the state's last.
---@param state lull.private.SocketState
function options.restore(state)
  for name, value in pairs(state.options) do
    local pack = PACK[kind_of("setoption", state, name)]
    if pack then native.set_option(state.raw.handle, name, pack(value)) end
  end
end

local methods = {}
options.methods = methods

function methods:setoption(name, value)
  local state = object.check("setoption", self)
  local pack = PACK[kind_of("setoption", state, name)]
  local bytes = pack and pack(value)
  if not pack then value = check_linger(value) end
  local handle = state.raw.handle
  if not handle or bytes and not native.set_option(handle, name, bytes) then
    return nil, "setsockopt failed"
  end
  state.options[name] = value
  return 1.0
end

--- The option "error": why a connect has failed after its timeout, told once.
---@param state lull.private.SocketState
---@return string?
local function take_error(state)
  local _, code, reason = state.raw:finish_connecting { total = 0 }
  local failure = state.failure or code and code ~= "TIMEOUT" and object.message(code, reason)
  state.failure = nil
  return failure or nil
end

function methods:getoption(name)
  local state = object.check("getoption", self)
  local kind = name ~= "error" and kind_of("getoption", state, name)
  local handle, set = state.raw.handle, state.options[name]
  if not handle then return nil, "getsockopt failed" end
  if not kind then return take_error(state) end
  if kind == "linger" then
    return { on = set and set.on or false, timeout = set and set.timeout or 0 }
  end
  if kind == "address" then return set ~= "*" and set or "0.0.0.0" end
  if ON_BY_DEFAULT[name] or not native.descriptor(handle) then
    return set or kind == "number" and 0.0
  end
  local value = native.get_option(handle, name)
  if not value then return nil, "getsockopt failed" end
  if kind == "boolean" then return value ~= 0 end
  return value + 0.0
end

return options

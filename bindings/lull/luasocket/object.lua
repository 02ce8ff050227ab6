--- What LuaSocket's objects have in common: classes, arguments, error strings and timeouts.
--- LuaSocket gives most of its numbers as floats, and so do these modules.
local import = ...
local check = import "check"
local core = import "native.core"
local native = import "native.drivers"
local raw_socket = import "raw_socket"

local object = {}

---@class lull.private.SocketState
---@field class string Such as "tcp{client}".
---@field raw lull.private.RawSocket
---@field family? "inet"|"inet6"|"unix" Absent until the first address decides it.
---@field is_datagram? boolean
---@field is_closed? boolean
---@field block number The timeouts, which are negative for none.
---@field total number
---@field options table<string, any> As they were set.
---@field bound? {host: string, port: integer?}
---@field failure? string Of a connect that went on after its timeout.
---@field descriptor? integer
---@field received number
---@field sent number
---@field birth number
---@field tls? lull.private.TlsSettings
---@field server_name? string
---@field is_secure? boolean The handshake is over.
---@field wants? string

---@type table<userdata, lull.private.SocketState>
local states = setmetatable({}, { __mode = "k" })

--- `socket.select` knows a socket only by what its `getfd` gives.
---@type table<integer, lull.private.SocketState>
object.by_descriptor = setmetatable({}, { __mode = "v" })

--- A simulated socket gets a number that no descriptor has.
local last_simulated = 1 << 30

local classes = {}

local MESSAGES = {
  TIMEOUT = "timeout",
  ETIMEDOUT = "timeout",
  EOF = "closed",
  EBADF = "closed",
  EPIPE = "closed",
  ECONNRESET = "closed",
  ECONNABORTED = "closed",
  EADDRINUSE = "address already in use",
  EACCES = "permission denied",
  ECONNREFUSED = "connection refused",
  EISCONN = "already connected",
  ENAMETOOLONG = "path too long",
}

--- LuaSocket's words for a failure of a RawSocket.
---@param code string?
---@param reason string?
---@return string
function object.message(code, reason)
  return MESSAGES[code] or reason --[[@as string]]
end

---@param done any
---@param code string?
---@param reason string?
---@return number? one, string? message
function object.result(done, code, reason)
  if done then return 1.0 end
  return nil, object.message(code, reason)
end

-- Arguments, which LuaSocket converts as Lua's own library does.

---@param name string
---@param position integer
---@param value any
---@return string
function object.text(name, position, value)
  if type(value) == "number" then return tostring(value) end
  check.argument(name, position, value, "string")
  return value
end

---@param name string
---@param position integer
---@param value any
---@param default? number
---@return number
function object.number(name, position, value, default)
  if value == nil and default then return default end
  local number = tonumber(value)
  if not number then check.argument(name, position, value, "number") end
  return number --[[@as number]]
end

--- Rounds towards zero, as C does.
---@param number number
---@return integer
function object.truncate(number)
  return math.tointeger((math.modf(number))) or number > 0 and math.maxinteger or 0
end

-- Classes.

---@param self any
---@return lull.private.SocketState?
function object.state(self)
  return states[self]
end

--- The state of `self`, whose class must have the text `class`, if that is given.
---@param name string
---@param self any
---@param class? string
---@return lull.private.SocketState
function object.check(name, self, class)
  local state = states[self]
  if state and (not class or string.find(state.class, class, 1, true)) then return state end
  local expected = state and string.match(state.class, "^%a+") .. class or "socket"
  local given = state and "" or ", got " .. type(self)
  local message = "calling '%s' on bad self (%s expected%s)"
  return core.misuse(string.format(message, name, expected, given))
end

--- Defines a class with the methods of each of the tables.
---@param name string
---@param ... table<string, function>
function object.define(name, ...)
  ---@type table<string, any>
  local methods = { class = name }
  for _, part in ipairs { ... } do
    for key, method in pairs(part) do
      methods[key] = method
    end
  end
  local function describe(self)
    return string.format("%s: %p", name, self)
  end
  classes[name] =
    { __name = name, __index = methods, __tostring = describe, __close = methods.close }
end

---@param self userdata
---@param class string
function object.set_class(self, class)
  states[self].class = class
  native.set_class(self, classes[class])
end

---@param class string
---@param raw? lull.private.RawSocket
---@return userdata self, lull.private.SocketState state
function object.new(class, raw)
  local self = native.set_class(nil, classes[class])
  states[self] = {
    class = class,
    raw = raw or raw_socket.new(),
    block = -1.0,
    total = -1.0,
    options = {},
    received = 0.0,
    sent = 0.0,
    birth = import("lull").time(),
  }
  return self, states[self]
end

--- Gives the state a new socket, in place of any that it has.
---@param state lull.private.SocketState
---@param family "inet"|"inet6"|"unix"
---@return true? done, string? code, string? reason
function object.open(state, family)
  local handle, code, reason = native.open(family, state.is_datagram)
  if not handle then return nil, code, reason end
  state.raw:close()
  state.raw.handle, state.family, state.descriptor = handle, family, nil
  if family == "inet6" then native.set_option(handle, "ipv6-v6only", string.pack("i", 1)) end
  return true
end

--- A constructor such as `socket.tcp4`.
---@param class string
---@param family? "inet"|"inet6"|"unix"
---@param is_datagram? boolean
---@return fun(): userdata?, string?
function object.constructor(class, family, is_datagram)
  return function()
    local self, state = object.new(class)
    state.is_datagram = is_datagram
    if not family then return self end
    local done, code, reason = object.open(state, family)
    if not done then return nil, object.message(code, reason) end
    return self
  end
end

--- Whatever LuaSocket's manual says, a "block" timeout that is set alone bounds the whole call.
---@param state lull.private.SocketState
---@return lull.private.TimeLimit
function object.time_limit(state)
  local block, total = state.block, state.total
  if total >= 0 then return { total = total, each = block >= 0 and block or nil } end
  return { total = block >= 0 and block or math.huge }
end

-- The methods of every class.

local methods = {}
object.methods = methods

function methods:close()
  local state = object.check("close", self)
  local linger = state.options.linger
  state.is_closed = true
  state.raw:close(linger and linger.on and linger.timeout == 0)
  return 1.0
end

function methods:getfd()
  local state = object.check("getfd", self)
  local handle = state.raw.handle
  if not handle then return -1.0 end
  state.descriptor = state.descriptor or native.descriptor(handle)
  if not state.descriptor then
    last_simulated = last_simulated + 1
    state.descriptor = last_simulated
  end
  object.by_descriptor[state.descriptor] = state
  return state.descriptor + 0.0
end

function methods.setfd()
  core.misuse "lull.luasocket has no 'setfd': a socket cannot give up or take over a descriptor"
end

function methods:dirty()
  return object.check("dirty", self).raw:buffered() > 0
end

function methods:settimeout(seconds, mode)
  local state = object.check("settimeout", self)
  seconds = object.number("settimeout", 1, seconds, -1) + 0.0
  mode = mode == nil and "b" or string.sub(object.text("settimeout", 2, mode), 1, 1)
  if mode == "b" then
    state.block = seconds
  elseif mode == "t" or mode == "r" then
    state.total = seconds
  else
    check.refuse("settimeout", 2, "invalid timeout mode")
  end
  return 1.0
end

function methods:gettimeout()
  local state = object.check("gettimeout", self)
  return state.block, state.total
end

return object

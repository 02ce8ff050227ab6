--- LuaSocket's objects for datagrams, over UDP and Unix sockets.
local import = ...
local addresses = import "luasocket.addresses"
local native = import "native.drivers"
local object = import "luasocket.object"
local options = import "luasocket.options"

--- What `receive` gives of a datagram, unless it is asked for more.
local DEFAULT_SIZE = 8192

local methods = {}

--- Opens the socket if need be. The system binds one at its first use, and a simulation does not.
---@param state lull.private.SocketState
---@param host string
---@return true? done, string? code, string? reason
local function prepare(state, host)
  local done, code, reason = addresses.open_for(state, host)
  if done and not state.bound and not native.descriptor(state.raw.handle) then
    addresses.bind(state, "*", 0)
  end
  return done, code, reason
end

--- LuaSocket's word for a datagram that nobody took, and so also for a closed socket.
---@param code string?
---@param reason string?
---@return string
local function message(code, reason)
  return code == "EBADF" and "refused" or object.message(code, reason)
end

---@param state lull.private.SocketState
---@param data string
---@param host string
---@param port integer?
---@return number? size, string? message
local function send(state, data, host, port)
  local raw <close> = state.raw:begin()
  local done, code, reason = prepare(state, host)
  if done then
    done, code, reason =
      raw:retry("write", object.time_limit(state), native.send_to, data, host, port)
  end
  if not done then return nil, message(code, reason) end
  return #data + 0.0
end

---@param name string
---@param state lull.private.SocketState
---@param size any
---@return string? data, string host_or_message, integer? port
local function receive(name, state, size)
  size = object.truncate(object.number(name, 1, size, DEFAULT_SIZE))
  local raw <close>, limit = state.raw:begin(), object.time_limit(state)
  while true do
    local data, host, port = raw:retry("read", limit, native.receive_from)
    if not data then return nil, object.message(host, port) end
    local peer = not native.descriptor(raw.handle) and raw.peer -- the system filters by itself
    if not peer or peer.host == host and peer.port == port then
      return string.sub(data, 1, size), host, port
    end
  end
end

function methods:send(data)
  local state = object.check("send", self, "{connected}")
  return send(state, object.text("send", 1, data), state.raw.peer.host, state.raw.peer.port)
end

function methods:sendto(data, host, service)
  local state = object.check("sendto", self, "{unconnected}")
  data, host = object.text("sendto", 1, data), object.text("sendto", 2, host)
  local found, port = addresses.look_up("sendto", state, host, service)
  if not found then return nil, port end
  return send(state, data, found[1], port)
end

function methods:receive(size)
  local data, failure = receive("receive", object.check("receive", self), size)
  if data then return data end
  return nil, failure
end

function methods:receivefrom(size)
  local state = object.check("receivefrom", self, "{unconnected}")
  local data, host, port = receive("receivefrom", state, size)
  if data and state.family ~= "unix" then return data, host, port end
  return data, host
end

---@param state lull.private.SocketState
---@param host any
---@param service any
---@return number? one, string? message
local function connect(state, host, service)
  local found, port = addresses.look_up("setpeername", state, host, service)
  if not found then return nil, port end
  local done, code, reason = prepare(state, found[1])
  if done and native.descriptor(state.raw.handle) then
    done, code, reason = native.connect(state.raw.handle, found[1], port)
  end
  if done then state.raw.peer = { host = found[1], port = port } end
  return object.result(done, code, reason)
end

function methods:setpeername(host, service)
  local state = object.check("setpeername", self)
  if host == "*" then
    state.raw.peer = nil
    if state.raw.handle then native.disconnect(state.raw.handle) end
  else
    local done, failure = connect(state, host, service)
    if not done then return nil, failure end
  end
  local role = state.raw.peer and "{connected}" or "{unconnected}"
  object.set_class(self, (string.gsub(state.class, "{.*", role)))
  return 1.0
end

function methods:setsockname(host, service)
  return addresses.bind(object.check("setsockname", self, "{unconnected}"), host, service)
end

local unix_names = { bind = methods.setsockname, connect = methods.setpeername }

for _, role in ipairs { "{connected}", "{unconnected}" } do
  object.define("udp" .. role, object.methods, options.methods, addresses.methods, methods)
  object.define(
    "unixdgram" .. role,
    object.methods,
    options.methods,
    addresses.methods,
    methods,
    unix_names
  )
end

return {}

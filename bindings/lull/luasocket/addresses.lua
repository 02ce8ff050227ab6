--- Binding a socket, and telling its addresses: the same for connections and for datagrams.
local import = ...
local dns = import "luasocket.dns"
local native = import "native.drivers"
local object = import "luasocket.object"
local raw_socket = import "raw_socket"

local addresses = {}

--- The addresses that a method's host and port, or its path, stand for.
---@param name string
---@param state lull.private.SocketState
---@param host any
---@param service any
---@return string[]? addresses, any port_or_message
function addresses.look_up(name, state, host, service)
  host = object.text(name, 1, host)
  if state.family == "unix" then
    if string.find(host, "\0", 1, true) then return nil, "No such file or directory" end
    return { host }, nil
  end
  if host == "*" then host = state.family == "inet6" and "::" or "0.0.0.0" end
  return dns.look_up(host, object.text(name, 2, service), state.family)
end

--- Opens a socket that has waited for an address to decide its family.
---@param state lull.private.SocketState
---@param host string
---@return true? done, string? code, string? reason
function addresses.open_for(state, host)
  if state.raw.handle then return true end
  if state.family or state.is_closed then return nil, "EBADF" end
  return object.open(state, raw_socket.family_of(host))
end

---@param state lull.private.SocketState
---@param host any
---@param service any
---@return number? one, string? message
function addresses.bind(state, host, service)
  local found, port = addresses.look_up("bind", state, host, service)
  if not found then return nil, port end
  local done, code, reason = addresses.open_for(state, found[1])
  if done then
    done, code, reason = native.bind(state.raw.handle, found[1], port)
  end
  if done then state.bound = { host = found[1], port = port } end
  return object.result(done, code, reason)
end

local methods = {}
addresses.methods = methods

function methods:getsockname()
  local state = object.check("getsockname", self)
  if not state.raw.handle then return nil, "Bad file descriptor" end
  local host, port, reason = native.local_address(state.raw.handle)
  if not host then return nil, object.message(port, reason) end
  if state.family == "unix" then return host end
  return host, tostring(port), state.family
end

function methods:getpeername()
  local state = object.check("getpeername", self)
  local raw = state.raw
  if not raw.handle then return nil, "Bad file descriptor" end
  local done, code, reason = raw:finish_connecting { total = 0 }
  if not done and code ~= "TIMEOUT" then state.failure = object.message(code, reason) end
  if not (raw.stream or state.is_datagram and raw.peer) then
    return nil, "Transport endpoint is not connected"
  end
  return raw.peer.host, raw.peer.port, state.family
end

function methods:getfamily()
  return object.check("getfamily", self).family == "inet6" and "inet6" or "inet4"
end

return addresses

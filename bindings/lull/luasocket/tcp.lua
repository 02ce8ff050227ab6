--- LuaSocket's objects for connections, over TCP and Unix sockets. Each begins as a "master", and
--- becomes a "client" or a "server".
local import = ...
local addresses = import "luasocket.addresses"
local check = import "check"
local native = import "native.drivers"
local object = import "luasocket.object"
local options = import "luasocket.options"
local raw_socket = import "raw_socket"
local transfer = import "luasocket.transfer"

local tcp, methods = {}, {}

---@param self any
---@param state lull.private.SocketState
---@param role string
local function become(self, state, role)
  object.set_class(self, (string.gsub(state.class, "{.*", role)))
end

--- A socket on which a connect has failed cannot be used again, so a new one takes its place.
---@param state lull.private.SocketState
---@param host string
---@return true? done, string? code, string? reason
local function renew(state, host)
  if not state.raw.handle then return nil, "EBADF" end
  local family = state.family == "unix" and "unix" or raw_socket.family_of(host)
  local done, code, reason = object.open(state, family)
  if not done then return nil, code, reason end
  options.restore(state)
  if not state.bound then return true end
  return native.bind(state.raw.handle, state.bound.host, state.bound.port)
end

--- Tries the addresses in turn, all within one timeout.
---@param state lull.private.SocketState
---@param hosts string[]
---@param port integer?
---@return true? done, string? code, string? reason
local function connect_to_any(state, hosts, port)
  local raw, limit = state.raw, object.time_limit(state)
  local done, code, reason
  for _, host in ipairs(hosts) do
    done, code, reason = (raw.peer and renew or addresses.open_for)(state, host)
    if done then
      raw.peer = { host = host, port = port }
      done, code, reason = raw:connect(host, port, limit)
    end
    if done or code == "TIMEOUT" then break end
  end
  return done, code, reason
end

--- A TCP object that was closed can connect again, and drivers reconnect in that way. It gets a new
--- RawSocket, so a call that was under way on the old one still fails.
---@param state lull.private.SocketState
---@return true? done, string? code, string? reason
local function reopen(state)
  local is_closed = not state.raw.handle and (state.family or state.is_closed)
  if not is_closed or state.family == "unix" then return true end
  state.raw, state.options, state.bound, state.is_closed = raw_socket.new(), {}, nil, nil
  if not state.family then return true end
  return object.open(state, state.family)
end

function methods:connect(host, service)
  local state = object.check("connect", self)
  host = object.text("connect", 1, host)
  if state.family ~= "unix" then service = object.text("connect", 2, service) end
  if string.find(state.class, "server") then return nil, "already connected" end
  local done, code, reason = reopen(state)
  if not done then return object.result(done, code, reason) end
  local raw <close> = state.raw:begin()
  if raw.stream then return nil, "already connected" end
  if raw.is_connecting then
    return object.result(raw:finish_connecting(object.time_limit(state)))
  end
  if state.family ~= "unix" then become(self, state, "{client}") end
  local hosts, port = addresses.look_up("connect", state, host, service)
  if not hosts then return nil, port end
  done, code, reason = connect_to_any(state, hosts, port)
  if done then become(self, state, "{client}") end
  return object.result(done, code, reason)
end

function methods:bind(host, service)
  return addresses.bind(object.check("bind", self, "{master}"), host, service)
end

function methods:listen(backlog)
  local state = object.check("listen", self, "{master}")
  object.number("listen", 1, backlog, 0)
  if not state.raw.handle then return nil, "Bad file descriptor" end
  local done, code, reason = native.listen(state.raw.handle)
  if done then become(self, state, "{server}") end
  return object.result(done, code, reason)
end

function methods:accept()
  local state = object.check("accept", self, "{server}")
  local listener <close> = state.raw:begin()
  local handle, host, port = listener:retry("read", object.time_limit(state), native.accept)
  if not handle then return nil, object.message(host, port) end
  local raw = raw_socket.new(handle)
  local done, code, reason = raw:attach(host, state.family ~= "unix" and port or nil)
  if not done then return nil, object.message(code, reason) end
  local client, client_state = object.new((string.gsub(state.class, "server", "client")), raw)
  client_state.family = state.family
  for name, value in pairs(state.options) do
    client_state.options[name] = value
  end
  return client
end

local SIDES = { receive = true, send = true, both = true }

function methods:shutdown(side)
  local handle = object.check("shutdown", self, "{client}").raw.handle
  side = side == nil and "both" or object.text("shutdown", 1, side)
  if not SIDES[side] then check.refuse("shutdown", 1, "invalid option '%s'", side) end
  if handle and side ~= "receive" then native.end_output(handle) end
  if handle and side ~= "send" then native.end_input(handle) end
  return 1.0
end

methods.setpeername, methods.setsockname = methods.connect, methods.bind

for _, kind in ipairs { "tcp", "unixstream" } do
  for _, role in ipairs { "{master}", "{client}", "{server}" } do
    object.define(
      kind .. role,
      object.methods,
      options.methods,
      addresses.methods,
      transfer.methods,
      methods
    )
  end
end

local FAMILIES = { unspec = false, inet = "inet", inet6 = "inet6" }

--- `socket.connect`
---@param host any
---@param service any
---@param local_host any
---@param local_service any
---@param family any
---@return userdata? client, string? message
function tcp.connect(host, service, local_host, local_service, family)
  host, service = object.text("connect", 1, host), object.text("connect", 2, service)
  local chosen = FAMILIES[family or "unspec"]
  if chosen == nil then check.refuse("connect", 5, "invalid option '%s'", family) end
  local client, message = object.constructor("tcp{master}", chosen or nil)()
  ---@type any
  local done = client
  if done and local_host then
    done, message = methods.bind(client, local_host, local_service or 0)
  end
  if done then
    done, message = methods.connect(client, host, service)
  end
  if done then return client end
  if client then object.methods.close(client) end
  return nil, message
end

return tcp

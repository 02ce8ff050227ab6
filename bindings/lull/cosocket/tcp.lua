--- `ngx.socket.tcp`. Times are milliseconds, and a timeout bounds each wait and not the whole call.
--- A failure closes the connection, unless it is a timeout in reading or the end of input.
local import = ...
local check = import "check"
local core = import "native.core"
local native = import "native.drivers"
local object = import "luasocket.object"
local pool_named = import "cosocket.pool"
local raw_socket = import "raw_socket"

local tcp = {}

local DEFAULT_TIMEOUT, DEFAULT_IDLE_TIME = 60, 60
local DEEPEST_TABLE = 200
local MESSAGES = { TIMEOUT = "timeout", EOF = "closed", EBADF = "closed" }

---@class lull.private.Cosocket
---@field connection? lull.private.PooledConnection
---@field timeouts table<"connecting"|"writing"|"reading", number> In seconds.
---@field busy table<string, boolean> With the same keys.
---@field identity? {cert_pem: string, key_pem: string}
local Cosocket = {}
local metatable = { __name = "ngx.socket.tcp", __index = Cosocket }

---@param code string?
---@param reason string?
---@return string
local function message(code, reason)
  if code == "ECERT" then return string.match(reason or "", "%((.*)%)$") end
  return MESSAGES[code]
    or code == "ETLS" and "handshake failed: " .. reason
    or string.lower(reason or "")
end

---@param self lull.private.Cosocket
---@return lull.private.RawSocket? raw
local function open_raw(self)
  local raw = self.connection and self.connection.raw
  return raw and raw.handle and raw
end

---@param self lull.private.Cosocket
---@return string? message
local function find_activity(self)
  local activity = next(self.busy)
  return activity and "socket busy " .. activity
end

local Busy = {}

function Busy:__close()
  self.busy[self.activity] = nil
end

--- Marks the socket as busy until the result is closed. That is also the call's time limit.
---@param self lull.private.Cosocket
---@param activity "connecting"|"writing"|"reading"
---@return lull.private.TimeLimit
local function occupy(self, activity)
  self.busy[activity] = true
  local limit = { total = math.huge, each = self.timeouts[activity] }
  limit.busy, limit.activity = self.busy, activity
  return setmetatable(limit, Busy)
end

--- Why a read or a write cannot begin.
---@param self lull.private.Cosocket
---@param activity string
---@return string? message
local function find_obstacle(self, activity)
  if self.busy.connecting then return "socket busy connecting" end
  if not open_raw(self) then return "closed" end
  return self.busy[activity] and "socket busy " .. activity or nil
end

-- Connecting.

---@param host string
---@return string[]? addresses, string? message
local function resolve(host)
  if native.is_address(host) then return { host } end
  local addresses, _, code = raw_socket.in_task(import("net").resolve, host)
  if addresses then return addresses end
  local cause = code == "EAI_AGAIN" and "2: Server failure" or "3: Host not found"
  return nil, string.format("%s could not be resolved (%s)", host, cause)
end

---@param raw lull.private.RawSocket
---@param host string Or a path, if there is no port.
---@param port integer?
---@param limit lull.private.TimeLimit
---@return string? message
local function open(raw, host, port, limit)
  ---@type string[]?, string?
  local addresses, failure = { host }, nil
  if port then
    addresses, failure = resolve(host)
  end
  for _, address in ipairs(addresses or {}) do
    if raw.handle then native.close(raw.handle) end
    local done, code, reason = native.open(port and raw_socket.family_of(address) or "unix")
    raw.handle = done
    if done then
      done, code, reason = raw:connect(address, port, { total = limit.each })
    end
    if done then return nil end
    failure = message(code, reason)
  end
  return failure
end

---@param name string
---@param position integer
---@param value any
---@param least integer
---@return integer?
local function optional_count(name, position, value, least)
  if value == nil then return nil end
  local count = object.truncate(object.number(name, position, value))
  if count < least then check.refuse(name, position, "%d is less than %d", count, least) end
  return count
end

---@param self lull.private.Cosocket
---@param pool lull.private.KeepAlivePool
---@param host string
---@param port integer?
---@return 1? one, string? message
local function connect(self, pool, host, port)
  local limit <close> = occupy(self, "connecting")
  local connection, failure = pool:acquire(self.timeouts.connecting)
  if failure then return nil, failure end
  if connection then
    self.connection, connection.reuses = connection, connection.reuses + 1
    return 1
  end
  local raw <close> = raw_socket.new()
  function raw.on_close()
    pool:release_place()
  end
  failure = open(raw, host, port, limit)
  if failure then
    raw:close()
    return nil, failure
  end
  self.connection = { raw = raw, pool = pool, reuses = 0 }
  return 1
end

--- `connect(host, port, options)` or `connect("unix:path", options)`
function Cosocket:connect(host, port, options)
  host = object.text("connect", 1, host)
  if string.find(host, "\0", 1, true) then return nil, "failed to parse host name: invalid host" end
  local path = string.match(host, "^unix:(.*)")
  if path then
    port, options = nil, type(port) == "table" and port or options
  else
    port = object.truncate(object.number("connect", 2, port))
    if port < 0 or port > 65535 then return nil, "bad port number: " .. port end
  end
  options = options or {}
  check.argument("connect", 3, options, "table")
  local size = optional_count("connect", 3, options.pool_size, 1)
  local backlog = optional_count("connect", 3, options.backlog, 0)
  local key = options.pool and object.text("connect", 3, options.pool)
    or path and host
    or host .. ":" .. port
  local activity = find_activity(self)
  if activity then return nil, activity end
  self:close()
  native.checkpoint()
  return connect(
    self,
    pool_named(key, size, backlog),
    path or string.match(host, "^%[(.*)%]$") or host,
    port
  )
end

--- OpenResty takes parsed objects here, which need its FFI. This takes texts in PEM form.
function Cosocket:setclientcert(certificate, key)
  if (certificate == nil) ~= (key == nil) then
    return nil, "client certificate must be supplied with corresponding private key"
  end
  if certificate and (type(certificate) ~= "string" or type(key) ~= "string") then
    return nil, "lull.cosocket takes a certificate and its key as texts in PEM form"
  end
  self.identity = certificate and { cert_pem = certificate, key_pem = key } or nil
  return true
end

--- With `verifies`, it trusts the system's authorities, and checks the name if it is given one.
function Cosocket:sslhandshake(_, host, verifies)
  host = host and object.text("sslhandshake", 2, host) or nil
  local obstacle = find_activity(self) or find_obstacle(self, "connecting")
  if obstacle then return nil, obstacle end
  if self.connection.raw.has_tls then return true end
  local limit <close> = occupy(self, "connecting")
  local raw <close> = self.connection.raw:begin()
  local context, failure =
    raw_socket.in_task(import("trust").context, self.identity or {}, verifies)
  if context then
    local verify = not verifies and "nothing" or host and "host" or "chain"
    local done, code, reason = raw:handshake({ context = context, verify = verify }, host, limit)
    if done then return true end
    failure = message(code, reason)
  end
  raw:close()
  return nil, failure
end

-- Sending and receiving.

---@param data any
---@param pieces (string|number)[]
---@param depth integer
local function flatten(data, pieces, depth)
  if depth > DEEPEST_TABLE then check.refuse("send", 1, "the tables are nested too deeply") end
  if data[1] == nil and next(data) ~= nil then check.refuse("send", 1, "non-array table found") end
  for index = 1, #data do
    local piece = data[index]
    local kind = type(piece)
    if kind == "table" then
      flatten(piece, pieces, depth + 1)
    elseif kind == "string" or kind == "number" then
      pieces[#pieces + 1] = kind == "string" and piece or math.tointeger(piece) or piece
    else
      check.refuse("send", 1, "bad data type %s found", kind)
    end
  end
end

--- As in LuaJIT, a whole number has no ".0".
---@param data any
---@return string
local function to_bytes(data)
  if type(data) == "string" then return data end
  if data == nil or type(data) == "boolean" then return tostring(data) end
  local pieces = {}
  flatten({ data }, pieces, 0)
  return table.concat(pieces)
end

function Cosocket:send(data)
  data = to_bytes(data)
  local obstacle = find_obstacle(self, "writing")
  if obstacle then return nil, obstacle end
  local limit <close> = occupy(self, "writing")
  local raw <close> = self.connection.raw:begin()
  local count, code, reason = raw:write(data, 1, #data, limit)
  if not code then return count end
  raw:close()
  return nil, message(code, reason)
end

--- Calls `reader(raw, limit, argument)`, which gives data or fails as a RawSocket does.
---@param self lull.private.Cosocket
---@param reader function
---@param argument any
---@return string? data, string? message, string? partial
local function receive(self, reader, argument)
  local obstacle = find_obstacle(self, "reading")
  if obstacle then return nil, obstacle end
  local limit <close> = occupy(self, "reading")
  local raw <close> = self.connection.raw:begin()
  local data, code, reason = reader(raw, limit, argument)
  if data then return data end
  local partial = raw:take()
  if code ~= "TIMEOUT" and code ~= "EOF" then raw:close() end
  return nil, message(code, reason), partial
end

local read = {}

function read.size(raw, limit, size)
  return raw:read_exactly(size, limit)
end

function read.some(raw, limit, most)
  if raw:buffered() == 0 then
    local done, code, reason = raw:fill(limit)
    if not done then return nil, code, reason end
  end
  return raw:take(most)
end

function read.line(raw, limit)
  local length, code, reason = raw:find("\n", limit)
  return length and raw_socket.without_returns(string.sub(raw:take(length + 1), 1, -2)),
    code,
    reason
end

function read.all(raw, limit)
  local code, reason = raw:fill_to_end(limit)
  return code == "EOF" and raw:take() or nil, code, reason
end

local READERS = { ["*l"] = read.line, ["*a"] = read.all }

function Cosocket:receive(pattern)
  local size = tonumber(pattern)
  if size and size >= 0 then return receive(self, read.size, object.truncate(size)) end
  local reader = READERS[pattern or "*l"]
  if not reader then check.refuse("receive", 1, "bad pattern argument: %s", pattern) end
  return receive(self, reader)
end

function Cosocket:receiveany(most)
  return receive(self, read.some, optional_count("receiveany", 1, most or 0, 1))
end

--- Gives an iterator. Called with a size, that gives pieces, and then nil where `text` was.
function Cosocket:receiveuntil(text, options)
  text = object.text("receiveuntil", 1, text)
  if text == "" then return nil, "pattern is empty" end
  local is_inclusive, is_at_end = options and options.inclusive, false
  local function read_piece(raw, limit, size)
    local length, code, reason = raw:find(text, limit, size and size + 1)
    if not length then return nil, code, reason end
    if size and length > size then return raw:take(size) end
    is_at_end = size ~= nil
    local data = raw:take(length + #text)
    return is_inclusive and data or string.sub(data, 1, length)
  end
  return function(size)
    if not is_at_end then
      return receive(self, read_piece, optional_count("iterator", 1, size, 1))
    end
    is_at_end = false
    return nil, nil, nil
  end
end

-- Timeouts, keeping alive and closing.

---@param name string
---@param position integer
---@param milliseconds any
---@return number seconds
local function to_seconds(name, position, milliseconds)
  milliseconds = object.number(name, position, milliseconds, 0)
  if milliseconds < 0 then check.refuse(name, position, "bad timeout value") end
  return milliseconds > 0 and milliseconds / 1000 or DEFAULT_TIMEOUT
end

function Cosocket:settimeout(milliseconds)
  local seconds = to_seconds("settimeout", 1, milliseconds)
  self.timeouts = { connecting = seconds, writing = seconds, reading = seconds }
end

function Cosocket:settimeouts(connecting, writing, reading)
  self.timeouts = {
    connecting = to_seconds("settimeouts", 1, connecting),
    writing = to_seconds("settimeouts", 2, writing),
    reading = to_seconds("settimeouts", 3, reading),
  }
end

function Cosocket:getreusedtimes()
  if not open_raw(self) then return nil, "closed" end
  return self.connection.reuses
end

function Cosocket:setkeepalive(milliseconds, size)
  milliseconds = object.number("setkeepalive", 1, milliseconds, 1000 * DEFAULT_IDLE_TIME)
  size = optional_count("setkeepalive", 2, size, 1)
  local obstacle = find_activity(self) or find_obstacle(self, "connecting")
  if obstacle then return nil, obstacle end
  local connection = self.connection --[[@as lull.private.PooledConnection]]
  if connection.raw:buffered() > 0 then return nil, "unread data in buffer" end
  self.connection = nil
  if select(2, native.fill(connection.raw.handle)) ~= "EAGAIN" then
    connection.raw:close()
    return nil, "connection in dubious state"
  end
  connection.pool:keep(connection, milliseconds > 0 and milliseconds / 1000 or math.huge, size)
  return 1
end

--- Never waits. A call that another task has under way fails with "closed".
function Cosocket:close()
  local raw = open_raw(self)
  self.connection = nil
  if not raw then return nil, "closed" end
  raw:close()
  return 1
end

for _, name in ipairs { "bind", "getfd", "setoption" } do
  Cosocket[name] = function()
    local text = "lull.cosocket has no tcpsock:%s: it has only what database drivers use"
    core.misuse(string.format(text, name))
  end
end

metatable.__close, metatable.__gc = Cosocket.close, Cosocket.close

---@return lull.private.Cosocket
function tcp.new()
  local self = setmetatable({ busy = {} }, metatable)
  self:settimeout(0)
  return self
end

--- `ngx.socket.connect`
---@param ... any
---@return lull.private.Cosocket? socket, string? message
function tcp.connect(...)
  local self = tcp.new()
  local done, failure = self:connect(...)
  return done and self, failure
end

--- `from_socket` of the module "resty.openssl.ssl", as far as pgmoon needs it to bind a login to
--- the TLS channel.
---@param socket lull.private.Cosocket
---@return table? tls, string? message
function tcp.tls_of(socket)
  local raw = open_raw(socket)
  if not (raw and raw.has_tls) then return nil, "the socket has no TLS" end
  local pem, signature = import("tls").peer_certificate(raw.stream)
  -- stylua: ignore
  local certificate = {
    to_PEM = function() return pem end,
    get_signature_name = function() return signature end,
  }
  return {
    get_peer_certificate = function()
      return pem and certificate
    end,
  }
end

return tcp

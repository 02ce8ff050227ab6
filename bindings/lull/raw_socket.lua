--- What lull.luasocket and lull.cosocket share: a socket whose calls wait for a limited time.
---
--- A failure is `nil, code, reason`. The code is "TIMEOUT" if the time ran out, "EOF" at the end of
--- input, and "EBADF" on a closed socket. A call begins with `local _ <close> = socket:begin()`.
local import = ...
local lull = import "lull"
local native = import "native.drivers"

local buffered, take, now = native.buffered, native.take, native.now

--- How often a Unix socket whose backlog is full is tried again: the system gives no event for it.
local UNIX_RETRY = 0.01
--- Less time than this is what rounding has left of none.
local ROUNDING = 1e-6

---@class lull.private.RawSocket
---@field handle? userdata Absent until it is opened, and once it is closed.
---@field stream? lull.Stream Absent until it is connected.
---@field peer? {host: string, port: integer?}
---@field is_connecting? boolean
---@field is_sending? boolean
---@field has_waiting_sender? boolean
---@field has_tls? boolean
---@field on_close? function
local RawSocket = {}
RawSocket.__index = RawSocket

--- Seconds for a whole call, and for each of its waits. `began` is set at the first wait.
---@class lull.private.TimeLimit
---@field total number
---@field each? number
---@field began? number

local raw_socket = {}

---@param handle? userdata
---@return lull.private.RawSocket
function raw_socket.new(handle)
  return setmetatable({ handle = handle }, RawSocket)
end

--- Calls a function that only a task can call, on a loop of its own if none is running.
---@param fn function
---@param ... any
---@return any ...
function raw_socket.in_task(fn, ...)
  if lull.current() then return fn(...) end
  return lull.run(fn, ...)
end

---@param host string
---@return "inet"|"inet6"
function raw_socket.family_of(host)
  return string.find(host, ":", 1, true) and "inet6" or "inet"
end

--- Never waits. What was sent still arrives, unless it `resets` or leaves input unread.
---@param resets? boolean
function RawSocket:close(resets)
  local handle, on_close = self.handle, self.on_close
  self.handle, self.stream, self.is_connecting, self.on_close = nil, nil, nil, nil
  if handle then native.close(handle, resets) end
  if on_close then on_close() end
end

--- An error, such as a cancellation, may have cut a request or a reply in two. Nobody could use the
--- connection after that.
---@param err any
function RawSocket:__close(err)
  if err ~= nil then self:close() end
end

--- Raises the task's cancellation, and gives the other tasks a turn if that is due.
---@return lull.private.RawSocket
function RawSocket:begin()
  local _ <close> = self
  native.checkpoint()
  return self
end

---@param limit lull.private.TimeLimit
---@return number seconds
local function time_left(limit)
  if limit.total == math.huge then return limit.total end
  limit.began = limit.began or now()
  return limit.total - (now() - limit.began)
end

--- Waits after the code "EAGAIN". Gives false if the time is up.
---@param event "read"|"write"
---@param limit lull.private.TimeLimit
---@return boolean
function RawSocket:await(event, limit)
  local seconds = time_left(limit)
  local each = limit.each
  if each and each < seconds then
    local began = now()
    native.wait(each, self.handle, event)
    if now() - began < each - ROUNDING then return true end
  elseif seconds >= ROUNDING then
    native.wait(seconds, self.handle, event)
    return true
  end
  native.checkpoint()
  return not self.handle or native.is_ready(self.handle, event)
end

--- Calls `operation(handle, ...)` until its code is not "EAGAIN".
---@param event "read"|"write"
---@param limit lull.private.TimeLimit
---@param operation function
---@param ... any
---@return any, any, any
function RawSocket:retry(event, limit, operation, ...)
  repeat
    if not self.handle then return nil, "EBADF", "Bad file descriptor" end
    local first, second, third = operation(self.handle, ...)
    if first or second ~= "EAGAIN" then return first, second, third end
  until not self:await(event, limit)
  return nil, "TIMEOUT", nil
end

--- Makes a socket that has connected ready for reading and writing.
---@param host string
---@param port integer?
---@return true? done, string? code, string? reason
function RawSocket:attach(host, port)
  local stream, code, reason = native.attach(self.handle, port and host .. ":" .. port or host)
  if not stream then return nil, code, reason end
  self.stream, self.peer, self.is_connecting = stream, { host = host, port = port }, nil
  return true
end

--- Waits for a `connect` that is under way. After "TIMEOUT" it still is.
---@param limit lull.private.TimeLimit
---@return true? done, string? code, string? reason
function RawSocket:finish_connecting(limit)
  if not self.is_connecting then return true end
  local done, code, reason = self:retry("write", limit, native.connect)
  if done then return self.stream and true or self:attach(self.peer.host, self.peer.port) end
  if code ~= "TIMEOUT" then self.is_connecting = nil end
  return nil, code, reason
end

---@param host string In digits, or a path.
---@param port integer?
---@param limit lull.private.TimeLimit
---@return true? done, string? code, string? reason
function RawSocket:connect(host, port, limit)
  local done, code, reason = native.connect(self.handle, host, port)
  while code == "EBUSY" do
    if time_left(limit) <= 0 then return nil, "TIMEOUT" end
    native.wait(UNIX_RETRY)
    done, code, reason = self:retry("write", limit, native.connect, host, port)
  end
  if done then return self:attach(host, port) end
  if code ~= "EAGAIN" then return nil, code, reason end
  self.peer, self.is_connecting = { host = host, port = port }, true
  if limit.total == 0 then return nil, "TIMEOUT" end -- as in LuaSocket, however near the peer is
  return self:finish_connecting(limit)
end

-- Reading. Bytes stay in the buffer until all that was asked for is there.

---@param limit lull.private.TimeLimit
---@return true? done, string? code, string? reason
function RawSocket:fill(limit)
  local done, code, reason = self:finish_connecting(limit)
  if not done then return nil, code, reason end
  return self:retry("read", limit, native.fill)
end

---@return integer
function RawSocket:buffered()
  return self.handle and buffered(self.handle) or 0
end

--- Takes what is buffered, and never waits.
---@param most? integer
---@return string
function RawSocket:take(most)
  return self.handle and take(self.handle, most or math.maxinteger) or ""
end

---@param count integer
---@param limit lull.private.TimeLimit
---@return string? data, string? code, string? reason
function RawSocket:read_exactly(count, limit)
  while self:buffered() < count do
    local done, code, reason = self:fill(limit)
    if not done then return nil, code, reason end
  end
  return self:take(count)
end

--- Waits until `text` is buffered, and gives the count of the bytes before it. Gives `enough` in
--- place of that once it is sure to be more.
---@param text string
---@param limit lull.private.TimeLimit
---@param enough? integer
---@return integer? count, string? code, string? reason
function RawSocket:find(text, limit, enough)
  local count = self.handle and native.find(self.handle, text)
  while not count do
    if enough and self:buffered() - #text >= enough then return enough end
    local done, code, reason = self:fill(limit)
    if not done then return nil, code, reason end
    count = native.find(self.handle, text, true)
  end
  return count
end

--- Both interfaces drop every CR of a line, wherever it is.
---@param line string
---@return string
function raw_socket.without_returns(line)
  local position = string.find(line, "\r", 1, true)
  if position == #line then return string.sub(line, 1, -2) end
  return position and string.gsub(line, "\r", "") or line
end

--- Buffers all input, and gives the failure that ended it.
---@param limit lull.private.TimeLimit
---@return string? code, string? reason
function RawSocket:fill_to_end(limit)
  while true do
    local done, code, reason = self:fill(limit)
    if not done then return code, reason end
  end
end

-- Writing.

--- As under blocking calls, the bytes of two sends never mix.
---@param self lull.private.RawSocket
---@param limit lull.private.TimeLimit
---@return boolean
local function await_turn(self, limit)
  while self.is_sending and self.handle do
    local seconds = time_left(limit)
    if seconds < ROUNDING or not native.can_wait() then return false end
    self.has_waiting_sender = true
    native.wait(seconds, self.handle, "write")
  end
  return true
end

--- Sends the bytes from `first` to `last`. Gives the index of the last that has left, also after a
--- failure.
---@param data string
---@param first integer
---@param last integer
---@param limit lull.private.TimeLimit
---@return integer index, string? code, string? reason
function RawSocket:write(data, first, last, limit)
  local count, code, reason = self:finish_connecting(limit)
  if not count then return first - 1, code, reason end
  if not await_turn(self, limit) then return first - 1, "TIMEOUT" end
  self.is_sending = true
  while first <= last do
    count, code, reason = self:retry("write", limit, native.write, data, first, last)
    if not count then break end
    first = first + count
  end
  if self.has_waiting_sender and self.handle then native.wake(self.handle) end
  self.is_sending, self.has_waiting_sender = nil, nil
  return first - 1, code, reason
end

-- TLS.

---@class lull.private.TlsSettings
---@field context userdata
---@field verify "nothing"|"chain"|"host"
---@field is_server? boolean
---@field protocols? string For ALPN, each after a byte with its length.
---@field least_version? integer
---@field most_version? integer
---@field ciphers? string
---@field ciphersuites? string
---@field certificate_is_optional? boolean A server asks for one, and goes on without.
---@field accepts_any? boolean The handshake goes on whatever is wrong with the certificate.

--- Begins a handshake, or carries on one whose time ran out.
---@param settings lull.private.TlsSettings
---@param host string?
---@param limit lull.private.TimeLimit
---@return true? done, string? code, string? reason
function RawSocket:handshake(settings, host, limit)
  local done, code, reason = self:finish_connecting(limit)
  if not done then return nil, code, reason end
  if not self.stream then return nil, "EBADF" end
  if not self.has_tls then
    local start, is_server = import("native.tls").start, settings.is_server
    done, reason, code =
      start(self.stream, settings.context, is_server, settings.verify, host, settings.protocols)
    if not done then return nil, code, reason end
    self.has_tls = true
    if not native.configure_tls(self.handle, settings) then
      self:close()
      return nil, "ETLS", "no cipher match"
    end
  end
  return self:retry("read", limit, native.flush)
end

return raw_socket

--- `send`, `receive` and their statistics, for TCP, Unix sockets and TLS.
local import = ...
local check = import "check"
local lull = import "lull"
local object = import "luasocket.object"
local raw_socket = import "raw_socket"

local transfer = {}

--- The message for a failure. LuaSec calls a timeout by what it was waiting for, and gives only
--- OpenSSL's reason for a failure of TLS.
---@param state lull.private.SocketState
---@param event "read"|"write"
---@param code string?
---@param reason string?
---@return string
function transfer.message(state, event, code, reason)
  if not state.tls then return object.message(code, reason) end
  state.wants = code == "TIMEOUT" and event or nil
  if code == "TIMEOUT" then return "want" .. event end
  if code == "ECERT" then return "certificate verify failed" end
  reason = code == "ETLS" and string.match(reason or "", "%((.*)%)$") or reason
  return reason == "the peer left halfway" and "closed" or object.message(code, reason)
end

---@param name string
---@param self any
---@return lull.private.SocketState
local function check_connection(name, self)
  local state = object.state(self)
  return state and state.tls and state or object.check(name, self, "{client}")
end

-- Each reader gives the bytes as they came, or fails.

---@param raw lull.private.RawSocket
---@param limit lull.private.TimeLimit
---@return string? data, string? code, string? reason
local function read_line(raw, limit)
  local length, code, reason = raw:find("\n", limit)
  return length and raw:take(length + 1), code, reason
end

---@param raw lull.private.RawSocket
---@param limit lull.private.TimeLimit
---@return string? data, string? code, string? reason
local function read_all(raw, limit)
  local code, reason = raw:fill_to_end(limit)
  if code == "EOF" and raw:buffered() > 0 then return raw:take() end
  return nil, code, reason
end

--- A prefix counts towards the size. Even for no bytes, LuaSocket waits until there is one.
---@param raw lull.private.RawSocket
---@param limit lull.private.TimeLimit
---@param size integer
---@param prefix string
---@return string? data, string? code, string? reason
local function read_size(raw, limit, size, prefix)
  if size > 0 or prefix ~= "" then return raw:read_exactly(math.max(size - #prefix, 0), limit) end
  if raw:buffered() > 0 then return "" end
  local done, code, reason = raw:fill(limit)
  return done and "", code, reason
end

local READERS = { ["*l"] = read_line, ["*a"] = read_all }

---@param pattern any
---@return function reader, integer? size
local function choose_reader(pattern)
  if pattern == nil then return read_line end
  local size = tonumber(pattern)
  if size and size >= 0 then return read_size, object.truncate(size) end
  local reader = not size and READERS[string.sub(object.text("receive", 1, pattern), 1, 2)]
  return reader or check.refuse("receive", 1, "invalid receive pattern") --[[@as function]]
end

local methods = {}
transfer.methods = methods

function methods:receive(pattern, prefix)
  local state = check_connection("receive", self)
  local reader, size = choose_reader(pattern)
  prefix = prefix == nil and "" or object.text("receive", 2, prefix)
  if state.tls and not state.is_secure then return nil, "closed", prefix end
  local raw <close> = state.raw:begin()
  local whole, code, reason = reader(raw, object.time_limit(state), size, prefix)
  local data = whole or raw:take()
  state.received = state.received + #data
  if reader == read_line then
    data = raw_socket.without_returns(whole and string.sub(data, 1, -2) or data)
  end
  if whole then return prefix .. data, nil, nil end
  return nil, transfer.message(state, "read", code, reason), prefix .. data
end

function methods:send(data, first, last)
  local state = check_connection("send", self)
  data = object.text("send", 1, data)
  first = first == nil and 1 or object.truncate(object.number("send", 2, first))
  last = last == nil and #data or object.truncate(object.number("send", 3, last))
  first = math.max(first < 0 and #data + first + 1 or first, 1)
  last = math.min(last < 0 and #data + last + 1 or last, #data)
  if first > last then return first - 1.0, nil, nil end
  if state.tls and not state.is_secure then return nil, "closed", first - 1.0 end
  local raw <close> = state.raw:begin()
  local index, code, reason = raw:write(data, first, last, object.time_limit(state))
  state.sent = state.sent + (index - first + 1)
  if not code then return index + 0.0, nil, nil end
  return nil, transfer.message(state, "write", code, reason), index + 0.0
end

function methods:getstats()
  local state = check_connection("getstats", self)
  return state.received, state.sent, lull.time() - state.birth
end

function methods:setstats(received, sent, age)
  local state = check_connection("setstats", self)
  state.received = object.truncate(object.number("setstats", 1, received, state.received)) + 0.0
  state.sent = object.truncate(object.number("setstats", 2, sent, state.sent)) + 0.0
  if tonumber(age) then state.birth = lull.time() - age end
  return 1.0
end

return transfer

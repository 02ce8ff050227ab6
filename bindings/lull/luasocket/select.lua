--- `socket.select`. It takes any object with a `getfd`, and perhaps a `dirty`.
local import = ...
local check = import "check"
local native = import "native.drivers"
local object = import "luasocket.object"

--- How often it looks at descriptors that are not lull's, for which no event comes.
local FOREIGN_INTERVAL = 0.01

--- One look at all the objects.
---@class lull.private.SelectRound
---@field awaited any[] The arguments for `native.wait`.
---@field foreign table<string, any[]> By event, the objects whose descriptor is not lull's.
---@field has_foreign? boolean

---@param item any
---@param method string
---@return any
local function ask(item, method)
  local fn = item[method]
  return fn and fn(item)
end

--- Until the handshake is over, only the socket counts. After it, only decrypted bytes do.
---@param state lull.private.SocketState
---@param event "read"|"write"
---@return boolean
local function is_ready(state, event)
  local handle = state.raw.handle
  local has_event = native.is_ready(handle, event)
  if event == "write" or not state.is_secure then return has_event end
  return state.raw:buffered() > 0 or select(2, native.fill(handle)) ~= "EAGAIN"
end

--- The objects' own methods may wait, so they are all called before any event is asked for.
---@param items any[]
---@param event "read"|"write"
---@return {item: any, is_dirty: boolean?, state: lull.private.SocketState?}[]
local function identify(items, event)
  local entries, is_seen = {}, {}
  for _, item in ipairs(items) do
    local descriptor = tonumber(ask(item, "getfd"))
    if descriptor and descriptor >= 0 and not is_seen[descriptor] then
      is_seen[descriptor] = true
      local state = object.by_descriptor[descriptor]
      if state and not (state.raw.handle and state.descriptor == descriptor) then state = nil end
      local is_dirty = event == "read" and ask(item, "dirty")
      entries[#entries + 1] = { item = item, is_dirty = is_dirty, state = state }
    end
  end
  return entries
end

---@param entries table[]
---@param event "read"|"write"
---@param round lull.private.SelectRound
---@return any[] ready
local function look(entries, event, round)
  local ready, awaited = {}, round.awaited
  for _, entry in ipairs(entries) do
    local state = entry.state
    if entry.is_dirty or state and (not state.raw.handle or is_ready(state, event)) then
      ready[#ready + 1] = entry.item
    elseif state then
      awaited[#awaited + 1], awaited[#awaited + 2] = state.raw.handle, event
    else
      table.insert(round.foreign[event], entry.item)
      round.has_foreign = true
    end
  end
  return ready
end

--- Adds `more` to a list, and makes each member a key for its position.
---@param list any[]
---@param more any[]
---@return table
local function index_both_ways(list, more)
  table.move(more, 1, #more, #list + 1, list)
  for index = 1, #list do
    list[list[index]] = index + 0.0
  end
  return list
end

---@param stock_select function
---@return function select
return function(stock_select)
  return function(readers, writers, timeout)
    if readers ~= nil then check.argument("select", 1, readers, "table") end
    if writers ~= nil then check.argument("select", 2, writers, "table") end
    timeout = object.number("select", 3, timeout, -1)
    local deadline = timeout >= 0 and native.now() + timeout or math.huge
    local reading, writing = identify(readers or {}, "read"), identify(writers or {}, "write")
    while true do
      native.checkpoint()
      local round = { awaited = {}, foreign = { read = {}, write = {} } }
      local readable, writable = look(reading, "read", round), look(writing, "write", round)
      local more_readable, more_writable = {}, {}
      if round.has_foreign then
        more_readable, more_writable = stock_select(round.foreign.read, round.foreign.write, 0)
      end
      index_both_ways(readable, more_readable)
      index_both_ways(writable, more_writable)
      if readable[1] or writable[1] then return readable, writable end
      local seconds = deadline - native.now()
      if seconds < 1e-9 then return readable, writable, "timeout" end
      if round.has_foreign then seconds = math.min(seconds, FOREIGN_INTERVAL) end
      native.wait(seconds, table.unpack(round.awaited))
    end
  end
end

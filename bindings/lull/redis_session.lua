--- A client's link to a queue on Redis: one connection for exchanges with the script, and a second
--- that blocks until the queue changes. Only one task at a time uses a session.
local import = ...
local SCRIPT = import "redis_script"
local connections = import "redis_connection"
local json = import "json"
local lull = import "lull"
local native = import "native.redis"

--- Seconds after which a watch is made anew, in case its connection has died in silence.
local WATCH_LIMIT = 15
--- Seconds between a watch that has failed and the next.
local WATCH_PAUSE = 0.1
--- Seconds that a put has to reach Redis, at least.
local LEAST_ALLOWANCE = 0.5

---@class lull.private.RedisSession
---@field place lull.private.RedisPlace
---@field client string
---@field keys string[]
---@field number integer of the latest request
---@field main lull.private.RedisConnection?
---@field digest string? by which Redis knows the script
---@field watcher lull.private.RedisConnection?
---@field watch_end number? set while the watcher waits for a reply
---@field clock_offset number the server's clock less the loop's, at least
---@field round_trip number seconds that the latest exchange took
local Session = {}
Session.__index = Session

function Session:stop_watching()
  if self.watcher then self.watcher:close() end
  self.watcher, self.watch_end = nil, nil
end

function Session:drop()
  self:stop_watching()
  if self.main then self.main:close() end
  self.main = nil
end

---@return true? connected, string? message, string? code
function Session:connect()
  local message, code
  self.main, message, code = connections.open(self.place)
  if not self.main then return nil, message, code end
  self.digest, message, code = self.main:call { "SCRIPT", "LOAD", SCRIPT }
  if type(self.digest) == "string" then return true end
  return nil, message or self.place.shown .. ": not a reply of Redis", code or "EPROTO"
end

--- A put that has not reached Redis by this time is refused, and sent again if it is still wanted.
--- So one that was cancelled while Redis stood still does not go in later.
---@return integer milliseconds
function Session:deadline()
  local allowance = math.max(LEAST_ALLOWANCE, 2 * self.round_trip)
  return math.ceil((lull.now() + self.clock_offset + allowance) * 1000)
end

--- Runs the script. Gives its reply and its whole result, or else `nil, message, code`.
---@param request table
---@param texts string[] the items to put
---@return lull.private.RedisReply? reply, any result, string? code
function Session:exchange(request, texts)
  self.number = self.number + 1
  request.client, request.number = self.client, self.number
  local words = { "EVALSHA", self.digest, tostring(#self.keys), table.unpack(self.keys) }
  words[#words + 1] = json.encode(request)
  table.move(texts, 1, #texts, #words + 1, words)
  local start = lull.now()
  local result, message, code = self.main:call(words)
  local reply = type(result) == "table" and type(result[1]) == "string" and json.decode(result[1])
  if type(reply) ~= "table" then
    return nil, message or self.place.shown .. ": not a reply of Redis", code or "EPROTO"
  end
  self.round_trip, self.clock_offset = lull.now() - start, reply.time / 1000 - lull.now()
  return reply, result
end

--- Asks Redis to answer when there is an entry or a signal after the cursors. A watch that is still
--- open has older cursors, so it serves as well.
---@param cursors string[]
---@return true? watching, string? message, string? code
function Session:watch(cursors)
  if self.watch_end and lull.now() < self.watch_end then return true end
  if self.watch_end then self:stop_watching() end
  if not self.watcher then
    local watcher, message, code = connections.open(self.place)
    if not watcher then return nil, message, code end
    self.watcher = watcher
  end
  self.watch_end = lull.now() + WATCH_LIMIT
  local block = tostring(WATCH_LIMIT * 1000 // 3)
  local stream, signals = self.keys[1], self.keys[4]
  local words = { "XREAD", "COUNT", "1", "BLOCK", block, "STREAMS", stream, signals }
  return self.watcher:send(table.move(cursors, 1, 2, #words + 1, words))
end

--- Waits for the event, the answer to a watch, or the time. A watcher that has failed is only
--- closed, since the next exchange or watch finds out whether Redis is lost.
---@param event lull.Event
---@param seconds number
function Session:wait(event, seconds)
  local stream = self.watch_end and self.watcher.stream
  if lull.select(event, stream or seconds, seconds) ~= stream then return end
  self.watch_end = nil
  local _, message = self.watcher:receive()
  if not message then return end
  self:stop_watching()
  lull.select(event, math.min(seconds, WATCH_PAUSE))
end

---@param place lull.private.RedisPlace
---@param name string
---@return lull.private.RedisSession
local function new(place, name)
  local client = string.format("lull-%016x", native.random_integer())
  local keys = { name }
  for index, suffix in ipairs { "state", "leases", "signals", "failed", "receipt:" .. client } do
    keys[index + 1] = name .. ":" .. suffix
  end
  local self = { place = place, client = client, keys = keys, number = 0 }
  self.clock_offset, self.round_trip = 0, 0
  return setmetatable(self, Session)
end

return { new = new }

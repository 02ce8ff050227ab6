--- What one client of a Redis queue has in hand: the calls that wait, the entries that its tasks
--- hold, and what Redis has yet to be told. It turns that into a request, and applies the reply.
--- Nothing here waits, and a request that got no reply leaves all as it was.
---
--- A request takes only as many entries as there are tasks in `get`. So nothing is fetched ahead,
--- to lie idle here while other workers have nothing to do.
local import = ...
local json = import "json"
local lull = import "lull"
local warn = import("native.net").warn

--- Bounds on a request, which holds up Redis while it runs.
local MOST_CALLS, MOST_BYTES = 1000, 4 * 1024 * 1024

---@class lull.private.RedisCall
---@field event lull.Event set once it has an outcome
---@field outcome ("done"|"closed"|"disconnected"|"cancelled")?
---@field text string? of a put
---@field sent_in integer? the request that carries this put or close, while its fate is unknown
---@field is_cancelled boolean? It waits only to learn that fate.
---@field task lull.Task? of a get
---@field entry lull.private.RedisEntry? what a get was given
---@field emptied integer? for a join, that count at its start

---@class lull.private.RedisEntry
---@field id string
---@field item any
---@field is_suspect boolean?

---@class lull.private.RedisLine A first-in, first-out list.
---@field first integer
---@field last integer
---@field sweep_at integer?
---@field [integer] any

---@class lull.private.RedisLedger
---@field label string how messages name the queue
---@field name string
---@field options {maxsize: integer, lease: number, attempts: integer}
---@field calls table<string, lull.private.RedisLine> put, get, close, join, and flush
---@field sent_puts lull.private.RedisCall[] those of the request that has no reply yet
---@field held table<lull.Task, lull.private.RedisLine>
---@field holding integer
---@field suspects table<lull.private.RedisEntry, lull.Task>
---@field settled table<string, string[]>? ids by the field of the next request that carries them
---@field unconfirmed table<string, string[]>? the same, for the request that has no reply yet
---@field asked table the calls that the latest request was made for
---@field event_options table
---@field is_closed boolean?
---@field is_full boolean?
---@field refusal string?
local Ledger = {}
Ledger.__index = Ledger

---@return lull.private.RedisLine
local function new_line()
  return { first = 1, last = 0 }
end

---@param line lull.private.RedisLine
local function push(line, value)
  line.last = line.last + 1
  line[line.last] = value
end

---@param line lull.private.RedisLine
---@return any
local function pop(line)
  local value = line[line.first]
  line[line.first], line.first = nil, line.first + 1
  return value
end

--- A call that has its outcome stays in its line until it comes to the front.
---@param line lull.private.RedisLine
---@return lull.private.RedisCall?
local function first_waiting(line)
  while line[line.first] and line[line.first].outcome do
    pop(line)
  end
  return line[line.first]
end

--- The first calls that wait in a line. Those among them that have an outcome are taken out.
---@param line lull.private.RedisLine
---@param most number
---@return lull.private.RedisCall[]
local function waiting(line, most)
  local calls = {}
  while #calls < most and first_waiting(line) do
    calls[#calls + 1] = pop(line)
  end
  line.first = line.first - #calls
  table.move(calls, 1, #calls, line.first, line)
  return calls
end

---@param call lull.private.RedisCall
---@param outcome string
local function finish(call, outcome)
  if call.outcome then return end
  call.outcome = outcome
  call.event:set()
end

---@param calls lull.private.RedisCall[]
---@param outcome string
local function finish_all(calls, outcome)
  for _, call in ipairs(calls) do
    finish(call, outcome)
  end
end

---@param format string
function Ledger:warn(format, ...)
  warn(self.label .. ": " .. string.format(format, ...))
end

---@param kind string
---@param call table
---@return lull.private.RedisCall
function Ledger:add(kind, call)
  local line = self.calls[kind]
  -- While Redis is away, calls that time out would pile up behind one that waits.
  if line.last % MOST_CALLS == 0 and line.last >= (line.sweep_at or 0) then
    line.sweep_at = line.last + #waiting(line, math.huge)
  end
  call.event = lull.event(self.event_options)
  push(line, call)
  return call
end

---@param field "done"|"invalid"|"abandoned"|"unused"
---@param id string
function Ledger:settle(field, id)
  self.settled = self.settled or {}
  local ids = self.settled[field] or {}
  ids[#ids + 1], self.settled[field] = id, ids
end

--- Lets go of the oldest entry that the task holds, or with "unused" its newest.
---@param task lull.Task?
---@param field "done"|"abandoned"|"unused"
---@return boolean held False if it holds none.
function Ledger:release(task, field)
  local line = self.held[task]
  if not line then return false end
  local entry
  ---@cast task lull.Task
  if field == "unused" then
    entry, line[line.last], line.last = line[line.last], nil, line.last - 1
  else
    entry = pop(line)
  end
  if line.first > line.last then self.held[task] = nil end
  self.holding, self.suspects[entry] = self.holding - 1, nil
  self:settle(field, entry.id)
  return true
end

--- Gives back what is held by tasks that have ended, or by any task.
---@param from_all boolean?
function Ledger:abandon(from_all)
  for task in pairs(self.held) do
    while (from_all or task:done()) and self:release(task, "abandoned") do
    end
  end
end

---@return boolean
function Ledger:has_callers()
  for _, line in pairs(self.calls) do
    if first_waiting(line) then return true end
  end
  return false
end

--- Whether there is something that Redis has not confirmed.
---@return boolean
function Ledger:has_news()
  return (self.settled or self.unconfirmed or self.sent_puts[1] or first_waiting(self.calls.close))
    ~= nil
end

--- Redis may be slow to acknowledge, but `task_done` does not wait for it to come back.
function Ledger:release_flushers()
  finish_all(waiting(self.calls.flush, math.huge), "done")
end

--- Ends every call that waits, but for the puts and closes whose fate is not yet known.
function Ledger:dismiss()
  for kind, line in pairs(self.calls) do
    for _, call in ipairs(waiting(line, math.huge)) do
      if not call.sent_in and kind ~= "flush" then finish(call, "disconnected") end
    end
  end
end

--- Ends the puts and closes whose fate will never be known.
function Ledger:give_up()
  if self.sent_puts[1] then self:warn("%d unconfirmed put(s) may have gone in", #self.sent_puts) end
  local unconfirmed = #((self.unconfirmed or {}).done or {}) + #((self.settled or {}).done or {})
  if unconfirmed > 0 then
    self:warn("%d finished item(s) could not be acknowledged, and may run again", unconfirmed)
  end
  self.sent_puts, self.settled, self.unconfirmed = {}, nil, nil
  for _, line in pairs(self.calls) do
    finish_all(waiting(line, math.huge), "disconnected")
  end
end

--- What every request carries.
---@param self lull.private.RedisLedger
---@return table
local function new_request(self)
  local options, request = self.options, {}
  request.maxsize, request.attempts = options.maxsize, options.attempts
  request.lease = math.ceil(options.lease * 1000)
  request.holding = self.holding > 0 and self.holding or nil
  for field, ids in pairs(self.settled or {}) do
    self.unconfirmed = self.unconfirmed or {}
    local all = self.unconfirmed[field] or {}
    self.unconfirmed[field] = table.move(ids, 1, #ids, #all + 1, all)
  end
  self.settled = nil
  for field, ids in pairs(self.unconfirmed or {}) do
    request[field] = ids
  end
  return request
end

--- The first request of a connection puts and takes nothing. It finds out what became of the last.
---@return table request
function Ledger:first_request()
  local request = new_request(self)
  request.held = {}
  for _, line in pairs(self.held) do
    for index = line.first, line.last do
      request.held[#request.held + 1] = line[index].id
    end
  end
  self.asked = { flush = {}, join = {}, get = {} }
  return request
end

--- While the queue is full, a few puts are enough to find out that it no longer is.
---@param self lull.private.RedisLedger
---@param number integer
---@return string[] texts, boolean has_all
local function send_puts(self, number)
  local texts, bytes, maxsize = {}, 0, self.options.maxsize
  local most = self.refusal and 1 or self.is_full and math.min(maxsize, 64) or MOST_CALLS
  local puts = waiting(self.calls.put, most + 1)
  for index, call in ipairs(puts) do
    if index > most or bytes > MOST_BYTES then break end
    texts[index], bytes = call.text, bytes + #call.text
    self.sent_puts[index], call.sent_in = call, number
  end
  return texts, #texts == #puts
end

--- A suspect goes to a client that has none, or to the task that holds one and asks for more.
---@param self lull.private.RedisLedger
---@param gets lull.private.RedisCall[]
---@return lull.private.RedisCall?
local function taker_of_suspect(self, gets)
  local _, holder = next(self.suspects)
  for _, call in ipairs(gets) do
    if not holder or call.task == holder then return call end
  end
end

---@param number integer
---@return table request, string[] texts
function Ledger:next_request(number)
  local request, calls = new_request(self), self.calls
  local texts, has_all_puts = send_puts(self, number)
  local gets, is_blocked = waiting(calls.get, MOST_CALLS), self.is_full or self.refusal
  self.asked = { flush = waiting(calls.flush, math.huge), join = waiting(calls.join, math.huge) }
  self.asked.get, self.asked.suspect = gets, taker_of_suspect(self, gets)
  request.want, request.allows_suspect = gets[1] and #gets, self.asked.suspect ~= nil
  request.joining = self.asked.join[1] ~= nil
  for _, call in ipairs((has_all_puts or is_blocked) and waiting(calls.close, math.huge) or {}) do
    request.close, call.sent_in = true, number
  end
  return request, texts
end

---@param self lull.private.RedisLedger
---@param reply lull.private.RedisReply
local function apply_puts(self, reply)
  for index, call in ipairs(self.sent_puts) do
    if call.sent_in == reply.put_number and index <= reply.put_count then
      if call.outcome then
        self:warn "a put went in though it was cancelled, as Redis answered late"
      end
      finish(call, "done")
    end
    call.sent_in = nil
    if call.is_cancelled then finish(call, "cancelled") end
  end
  if reply.refusal and not self.refusal then self:warn("puts are waiting: %s", reply.refusal) end
  if self.sent_puts[1] then
    self.is_full, self.refusal = reply.is_full, reply.refusal
  end
  self.sent_puts, self.is_closed = {}, reply.is_closed
  for _, call in ipairs(waiting(self.calls.close, math.huge)) do
    call.sent_in = nil
    if reply.is_closed then finish(call, "done") end
    if call.is_cancelled then finish(call, "cancelled") end
  end
  if reply.is_closed then finish_all(waiting(self.calls.put, math.huge), "closed") end
end

--- Gives an entry to `call`, or back to Redis if no call is left.
---@param self lull.private.RedisLedger
---@param entry lull.private.RedisEntry
---@param call lull.private.RedisCall?
local function hand_over(self, entry, call)
  if entry.item == nil then return self:settle("invalid", entry.id) end
  if not call or call.outcome then return self:settle("unused", entry.id) end
  local task = call.task --[[@as lull.Task]]
  self.held[task] = self.held[task] or new_line()
  push(self.held[task], entry)
  self.holding, self.suspects[entry] = self.holding + 1, entry.is_suspect and task or nil
  call.entry = entry
  finish(call, "done")
end

--- A closed queue is drained once no other client holds an entry, which could yet come back. A task
--- that holds entries itself does not wait for that, or two such tasks would wait for each other.
---@param self lull.private.RedisLedger
---@param reply lull.private.RedisReply
---@param own integer how many of the unfinished entries were this client's
local function end_gets(self, reply, own)
  if self.settled then return end
  for _, call in ipairs(self.asked.get) do
    if reply.unfinished <= own or self.held[call.task] then finish(call, "closed") end
  end
end

---@param self lull.private.RedisLedger
---@param reply lull.private.RedisReply
local function end_joins(self, reply)
  local is_empty = reply.unfinished == 0 and not first_waiting(self.calls.put)
  for _, call in ipairs(self.asked.join) do
    call.emptied = call.emptied or reply.emptied
    if is_empty or reply.emptied > call.emptied then finish(call, "done") end
  end
end

--- Returns whether another request can make progress at once.
---@param request table
---@param reply lull.private.RedisReply
---@param result any[]
---@return boolean
function Ledger:apply(request, reply, result)
  self.unconfirmed = nil
  apply_puts(self, reply)
  for index = 2, #result, 2 do
    local entry = { id = result[index], item = json.decode(result[index + 1]) }
    entry.is_suspect = reply.has_suspect
    hand_over(
      self,
      entry,
      reply.has_suspect and self.asked.suspect or first_waiting(self.calls.get)
    )
  end
  if reply.is_closed and reply.is_dry then
    end_gets(self, reply, (request.holding or 0) + #result // 2)
  end
  end_joins(self, reply)
  finish_all(self.asked.flush, "done")
  if reply.has_lapsed then
    self:warn "this process was silent for longer than its lease, so its items may run twice"
  end
  for _, failed in ipairs(reply.failed) do
    self:warn("entry %s was %s, and has moved to '%s:failed'", failed.id, failed.reason, self.name)
  end
  local is_blocked = reply.refusal or reply.is_full and reply.unfinished >= self.options.maxsize
  return self.settled ~= nil
    or first_waiting(self.calls.put) ~= nil and not is_blocked
    or first_waiting(self.calls.get) ~= nil and not reply.is_dry
    or first_waiting(self.calls.close) ~= nil
    or request.held ~= nil and self:has_callers()
end

---@param name string
---@param label string
---@param options {maxsize: integer, lease: number, attempts: integer}
---@return lull.private.RedisLedger
local function new(name, label, options)
  local self = { name = name, label = label, options = options, calls = {}, sent_puts = {} }
  self.held, self.holding, self.suspects, self.event_options = {}, 0, {}, { name = label }
  for _, kind in ipairs { "put", "get", "close", "join", "flush" } do
    self.calls[kind] = new_line()
  end
  return setmetatable(self, Ledger)
end

return { new = new }
